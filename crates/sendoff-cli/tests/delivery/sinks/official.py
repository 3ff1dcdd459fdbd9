"""Reads messages with the official CloudEvents and Standard Webhooks libraries.

Takes a job as JSON in the file that it is given, and prints one result for each message.
"""

import base64
import json
import sys

from cloudevents.core.bindings import http, kafka, rabbitmq
from cloudevents.core.formats.json import JSONFormat
from standardwebhooks import Webhook, WebhookVerificationError


def parse(binding, headers, body):
    if binding == "kafka":
        headers = {name: value.encode() for name, value in headers.items()}
        event = kafka.from_kafka(kafka.KafkaMessage(headers, None, body), JSONFormat())
    elif binding == "rabbitmq":
        message = rabbitmq.RabbitMQMessage(headers, headers["content-type"], body)
        event = rabbitmq.from_rabbitmq(message, JSONFormat())
    else:
        event = http.from_http(http.HTTPMessage(headers, body), JSONFormat())
    data = event.get_data()
    data = list(data) if isinstance(data, bytes) else data
    return {**event.get_attributes(), "data": data}


def verify(secret, headers, body):
    try:
        Webhook(secret).verify(body, headers)
        return True
    except WebhookVerificationError:
        return False


with open(sys.argv[1], encoding="utf-8") as file:
    job = json.load(file)
action = {"parse": parse, "verify": verify}[job["action"]]
results = [action(job["argument"], dict(headers), base64.b64decode(body)) for headers, body in job["messages"]]
print(json.dumps(results, default=lambda time: time.isoformat()))
