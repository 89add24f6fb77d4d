"""Messages from the request queue."""

from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from hpcplane.control.access.authorization import first_sender, sender_of_message
from hpcplane.control.intake import receive
from hpcplane.control.services import Services
from hpcplane.handlers.runtime import entry_point, logger
from hpcplane.model.base import Json
from hpcplane.model.senders import EARLIER_DELIVERIES, EVENT_ORIGIN, read_deliveries


def take_in(services: Services, event: Json) -> object:
    def take_one(record: SQSRecord) -> None:
        origin = _attribute(record, EVENT_ORIGIN)
        earlier = read_deliveries(_attribute(record, EARLIER_DELIVERIES))
        sender = sender_of_message(
            services.deployment, record["attributes"].get("SenderId"), origin
        )
        sender = first_sender(services.deployment, sender, earlier, origin)
        first_sent = min((delivery.time for delivery in earlier), default=None)
        try:
            operation = receive(services, record.body, sender, first_sent)
        except Exception:
            logger.exception("The message will be delivered again")
            raise
        where = {"cluster": operation.cluster, "idempotency_key": operation.idempotency_key}
        logger.info("Received %s", operation.action, extra=where)

    # After a failure the rest of that group is handed back unread, which keeps its order.
    processor = SqsFifoPartialProcessor(skip_group_on_error=True)
    return process_partial_response(event, take_one, processor)


def _attribute(record: SQSRecord, name: str) -> str | None:
    value: str | None = (record.get("messageAttributes") or {}).get(name, {}).get("stringValue")
    return value


handler = entry_point(take_in)
