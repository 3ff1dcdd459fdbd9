import json

from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_POST

from bank.models import Account, OutboxEvent, Statement


@require_POST
@transaction.atomic
def deposit(request: HttpRequest, account_id: str, cents: int) -> HttpResponse:
    """The writer: the change and its event commit together."""
    # The lock comes first: it puts the account's events in order.
    account = get_object_or_404(Account.objects.select_for_update(), id=account_id)
    account.balance += cents
    account.save()
    OutboxEvent.objects.create(
        event_type="account.deposited",
        aggregate_type="account",
        aggregate_id=account.id,
        payload=json.dumps({"account": account.id, "cents": cents, "balance": account.balance}),
    )
    return HttpResponse(status=204)


@require_POST
@transaction.atomic
def record(request: HttpRequest) -> HttpResponse:
    """The consumer: the event's id and its effect commit together.

    An exception rolls both back and answers 500, so the relay sends the event again.
    """
    if request.headers["ce-type"] == "account.deposited" and claim(request.headers["ce-id"]):
        event = json.loads(request.body)
        Statement.objects.create(account=event["account"], cents=event["cents"], balance=event["balance"])
    return HttpResponse(status=204)


def claim(event_id: str) -> bool:
    """Whether the event is new. In SQL, since `ignore_conflicts` does not tell."""
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO sendoff_inbox (consumer_name, event_id) VALUES (%s, %s) ON CONFLICT DO NOTHING",
            ["statements", event_id],
        )
        return bool(cursor.rowcount)


urlpatterns = [
    path("accounts/<account_id>/deposit/<int:cents>", deposit),
    path("events", record),
]
