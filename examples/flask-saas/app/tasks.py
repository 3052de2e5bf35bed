import os

from celery import Celery, Task, shared_task

from app.models import Purchase, db


def init_celery(app):
    class TaskInContext(Task):
        def __call__(self, *args, **kwargs):
            with app.app_context():
                return self.run(*args, **kwargs)

    broker = os.environ.get("CELERY_BROKER_URL")
    celery = Celery(app.name, broker=broker or "memory://localhost", task_cls=TaskInContext)
    # For a trial with no broker, a task runs in the process that starts it.
    celery.conf.update(task_always_eager=not broker, task_eager_propagates=True)
    celery.set_default()
    app.extensions["celery"] = celery


@shared_task
def send_receipt(invoice):
    purchase = db.session.scalars(db.select(Purchase).filter_by(invoice=invoice)).one()
    # A real application would send mail here.
    print(f"Receipt for {invoice}: {purchase.credits} credits, to {purchase.account.email}", flush=True)
