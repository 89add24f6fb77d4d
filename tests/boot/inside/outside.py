"""Runs in the guest: instance metadata, a web site, and a shell for the tests."""

import json
import os
import socket
import ssl
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

TOKEN = "dummy"
# The guest has no network device, so this address is its own.
ADDRESS = "169.254.169.254"
CREDENTIALS = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "Token"), "of-the-node")
CREDENTIALS |= {"Code": "Success", "Expiration": "2100-01-01T00:00:00Z"}
METADATA = {
    "meta-data": "instance-id\nlocal-hostname",
    "meta-data/instance-id": "i-0123456789abcdef0",
    "meta-data/local-hostname": "ip-10-0-0-10",
    "meta-data/instance-type": "c5.large",
    "meta-data/iam/security-credentials": "node",
    "meta-data/iam/security-credentials/node": json.dumps(CREDENTIALS),
    "dynamic/instance-identity": "document",
    "dynamic/instance-identity/document": '{"region": "us-east-1"}',
    "user-data": Path("/rig/user-data").read_text(),
}


class Metadata(SimpleHTTPRequestHandler):
    """It insists on a token, as the launch templates ask."""

    def do_PUT(self):
        self.answer(200, TOKEN)

    def do_GET(self):
        text = METADATA.get(self.path.strip("/").partition("/")[2])
        allowed = self.headers["X-aws-ec2-metadata-token"] == TOKEN
        self.answer(*((200, text) if text else (404, "")) if allowed else (401, ""))

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())


def serve(port, handler, tls=None, address="127.0.0.1"):
    server = ThreadingHTTPServer((address, port), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    Thread(target=server.serve_forever).start()


def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/rig/certificate.pem", "/rig/certificate.key")
    web = partial(SimpleHTTPRequestHandler, directory="/rig/web")
    subprocess.run(["ip", "address", "replace", ADDRESS, "dev", "lo"], check=True)
    serve(80, Metadata, address=ADDRESS)
    serve(80, web)
    serve(443, web, tls)
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    port = os.open(next(Path("/dev").glob("vport*")), os.O_RDWR)
    with open(port) as scripts, open(port, "w", closefd=False) as answers:
        print(json.dumps("up"), file=answers, flush=True)
        for line in scripts:
            done = subprocess.run(
                ["bash", "-ec", json.loads(line)],
                env={"PATH": os.environ["PATH"]},
                capture_output=True,
                text=True,
                errors="replace",
            )
            print(json.dumps([done.returncode, done.stdout, done.stderr]), file=answers, flush=True)


main()
