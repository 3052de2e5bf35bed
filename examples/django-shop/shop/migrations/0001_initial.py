from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            "Customer",
            [
                ("id", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("email", models.EmailField(max_length=254)),
                ("points", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            "Order",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("invoice", models.CharField(db_index=True, max_length=255)),
                ("cents", models.PositiveIntegerField()),
                ("customer", models.ForeignKey("shop.customer", models.PROTECT)),
            ],
        ),
    )
