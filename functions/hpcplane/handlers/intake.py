"""Messages from the request queue."""

from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from hpcplane.control.intake import receive
from hpcplane.control.owners import EVENT_ORIGIN, sender_of_message
from hpcplane.control.services import Services
from hpcplane.handlers.runtime import entry_point, logger
from hpcplane.model.base import Json


def take_in(services: Services, event: Json) -> object:
    def take_one(record: SQSRecord) -> None:
        origin = (record.get("messageAttributes") or {}).get(EVENT_ORIGIN, {}).get("stringValue")
        sender = sender_of_message(services, record["attributes"].get("SenderId"), origin)
        try:
            operation = receive(services, record.body, sender)
        except Exception:
            logger.exception("The message will be delivered again")
            raise
        where = {"cluster": operation.cluster, "idempotency_key": operation.idempotency_key}
        logger.info("Received %s", operation.action, extra=where)

    # After a failure the rest of that group is handed back unread, which keeps its order.
    processor = SqsFifoPartialProcessor(skip_group_on_error=True)
    return process_partial_response(event, take_one, processor)


handler = entry_point(take_in)
