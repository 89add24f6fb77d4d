#!/usr/bin/python3 -I
# Answers users in place of the instance metadata service, where guard.sh sends them.
# It runs as root on the image's own Python, 3.9 or later.
import json
import re
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

TOKEN = "X-aws-ec2-metadata-token"
TTL = f"{TOKEN}-ttl-seconds"
# Left out: user data, the identity document's signatures, and both kinds of credentials.
HARMLESS = (
    r"|meta-data|dynamic(/instance-identity(/document)?)?|meta-data/(iam(/info)?|"
    r"(ami-|autoscaling|block-|events|hostname|instance-|ipv6|local-|mac|network|placement|"
    r"product-|profile|public-|reservation-|security-groups|services|spot|system|tags)"
    r"[\w-]*(/\w[\w.:@=+,-]*)*)"
)
ROLES = "meta-data/iam/security-credentials"
# The longest session that one role can get from another. [IAM guide: id_roles, role chaining]
HOUR = 3600


def session_policy(role: str) -> Any:
    # Without the last denial, a job could ask for a session that has no such policy.
    node = ["pcs:Register*", "ssm:UpdateInstance*", "ssmmessages:*", "ec2messages:*"]
    statements = (
        ("Allow", "*", "*"),
        ("Deny", node, "*"),
        ("Deny", "secretsmanager:*", "arn:*:secretsmanager:*:*:secret:hpcplane/directory/*"),
        ("Deny", "sts:AssumeRole", role),
    )
    return {
        "Version": "2012-10-17",
        "Statement": [{"Effect": e, "Action": a, "Resource": r} for e, a, r in statements],
    }


class Server(ThreadingHTTPServer):
    # Every rank of an MPI job may ask at once.
    request_queue_size = 1024

    # `roles` is the role's ARN without its name, or empty if jobs get no credentials.
    def __init__(self, address: Any, real: Any, region: str, roles: str) -> None:
        super().__init__(address, Handler)
        self.real, self.region, self.roles = real, region, roles
        self.session, self.problem = (0.0, b""), "STS has not answered."

    # Containers arrive on a bridge, so it listens on every address. It serves only what the
    # firewall sent here, and not other machines. 80 is SO_ORIGINAL_DST.
    def verify_request(self, request: Any, _: Any) -> bool:
        try:
            return bool(socket.inet_ntoa(request.getsockopt(0, 80, 16)[4:8]) == self.real[0])
        except OSError:
            return False

    def ask(self, method: str, path: str, headers: Any) -> "tuple[int, bytes]":
        connection = HTTPConnection(self.real[0], self.real[1], timeout=5)
        try:
            connection.request(method, f"/latest/{path}", headers=headers)
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()

    def renew(self) -> None:
        token = {TOKEN: self.ask("PUT", "api/token", {TTL: "60"})[1]}
        name, node = (
            self.ask("GET", path, token)[1].decode().strip()
            for path in (f"{ROLES}/", "meta-data/instance-id")
        )
        role, now = self.roles + name, time.time()
        command = ["aws", "sts", "assume-role", "--output=json", f"--region={self.region}"]
        command += [f"--role-arn={role}", f"--role-session-name=jobs-{node}"]
        command.append(f"--policy={json.dumps(session_policy(role))}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise OSError(done.stderr)
        given = json.loads(done.stdout)["Credentials"]
        given.update(Code="Success", Type="AWS-HMAC", Token=given.pop("SessionToken"))
        for key, at in (("LastUpdated", now), ("Expiration", now + HOUR)):
            given[key] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
        self.session = now + HOUR, json.dumps(given, indent=2, separators=(",", " : ")).encode()

    # Ahead of need, since SDKs wait only one second for an answer.
    def keep_renewing(self) -> None:
        while self.roles:
            try:
                self.renew()
                time.sleep(HOUR / 3)
            except Exception as error:
                self.problem = str(error)
                print(error, file=sys.stderr)
                time.sleep(10)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        status, body = self.answer()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        # AWS's C runtime reuses any connection without it. [aws-c-http: h1_connection.c]
        self.send_header("Connection", "close")
        # Some SDKs read the token's lifetime from the answer.
        if self.headers.get(TTL, "").isdecimal():
            self.send_header(TTL, self.headers[TTL])
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET

    def answer(self) -> "tuple[int, bytes]":
        # The first part is a version. Only a path that matched is ever passed on.
        server, path = self.server, "/".join(re.findall("[^/]+", self.path)[1:])
        # The real service checks the token, and gives none to a request that was forwarded.
        headers = {n: self.headers[n] for n in (TOKEN, TTL, "X-Forwarded-For") if n in self.headers}
        if re.fullmatch("api/token" if self.command == "PUT" else HARMLESS, path, re.ASCII):
            return server.ask(self.command, path + "/" * self.path.endswith("/"), headers)
        if not f"{path}/".startswith(f"{ROLES}/"):
            return 403, b"Only root may read this.\n"
        if not server.roles:
            return 404, b"The cluster's spec has no access.\n"
        status, name = server.ask("GET", f"{ROLES}/", headers)
        if status != 200 or path == ROLES:
            return status, name
        end, session = server.session
        if time.time() < end:
            return 200, session
        return 503, f"Jobs have no AWS credentials: {server.problem}\n".encode()


if __name__ == "__main__":
    real, port, region, *roles = sys.argv[1:]
    server = Server(("", int(port)), (real, 80), region, "".join(roles))
    Thread(target=server.keep_renewing, daemon=True).start()
    server.serve_forever()
