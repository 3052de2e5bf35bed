from django.db import models


class Effect(models.Model):
    event_id = models.TextField()
    handler = models.TextField(primary_key=True)
    note = models.TextField(null=True)

    class Meta:
        db_table = "effects"
