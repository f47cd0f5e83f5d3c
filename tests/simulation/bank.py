"""The world outside Remit. Its ledger is the oracle, and it brings about the faults that a scenario has armed."""

import json
import socket
import threading
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

FAULTS = ("refuse", "error", "redirect", "hang up", "hang", "cancel", "kill")
PLAIN = {
    "type": "object",
    "required": ["to", "cents", "memo"],
    "properties": {"to": {"type": "string"}, "cents": {"type": "integer"}, "memo": {"type": "string"}},
}
RICH = {
    "type": "object",
    "required": ["amount", "memo"],
    "properties": {
        "to": {"type": "string", "default": "ACME"},
        "amount": {"type": ["number", "string"]},
        "memo": {"type": "string"},
    },
}


class Payment(NamedTuple):
    key: str
    arguments: dict

    @property
    def job(self):
        return self.arguments["memo"].split()[0]

    @property
    def cents(self):
        return self.arguments["cents"] if "cents" in self.arguments else Decimal(str(self.arguments["amount"])) * 100

    @property
    def to(self):
        named = self.arguments.get("payee", self.arguments)
        return named.get("to", "ACME")


class Bank(ThreadingHTTPServer):
    """Takes payments at /pay, and as an MCP tool at /mcp/plain and /mcp/rich."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._changed = threading.Condition()
        self._open = self._moves = 0
        self.reset(drops_repeats=False, interruptions={})
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self, *, drops_repeats, interruptions):
        """`interruptions` brings about each fault that strikes the program, while its request hangs."""
        self.ledger, self.faults, self.struck = [], [], []
        self._drops_repeats, self._interruptions = drops_repeats, interruptions

    def has(self, key):
        return any(payment.key == key for payment in self.ledger)

    def settle(self):
        """End every request that hangs or is still on its way, so that an operator who looks sees the whole truth."""
        with self._changed:
            self._moves += 1
            self._changed.notify_all()
        with socket.create_connection(self.server_address) as last_in_line:
            last_in_line.shutdown(socket.SHUT_WR)
            last_in_line.recv(1)
        with self._changed:
            assert self._changed.wait_for(lambda: not self._open, 60)
            self._moves += 1

    @property
    def move(self):
        return self._moves

    def pay(self, payment, move):
        """Returns the fault that the answer is to show, if any."""
        with self._changed:
            if move not in (None, self._moves):  # From a thread that outlived its timeout.
                return "refuse"
            began = self._moves
            fault, after = self.faults.pop(0) if self.faults else (None, True)
            self.struck += [f"{fault} {'after' if after else 'before'}"] * bool(fault)
            if after and fault != "refuse" and not (self._drops_repeats and self.has(payment.key)):
                self.ledger.append(payment)
            if fault in self._interruptions and began % 2 == 0:
                self._interruptions[fault]()
            if fault in (*self._interruptions, "hang"):
                self._changed.wait_for(lambda: self._moves > began or began % 2)
                return "hang up"
            return fault

    def process_request(self, request, address):
        with self._changed:
            self._open += 1
        super().process_request(request, address)

    def shutdown_request(self, request):
        super().shutdown_request(request)
        with self._changed:
            self._open -= 1
            self._changed.notify_all()

    def handle_error(self, request, address):
        pass  # Its caller has been killed.


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/payments/"):
            self._send(200, [p.key for p in self.server.ledger if p.key == self.path.rpartition("/")[2]])
        else:
            self._send(405, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.startswith("/mcp/"):
            self._speak_mcp(body)
            return
        move = self.headers["Move"] and int(self.headers["Move"])
        fault = self.server.pay(Payment(self.headers["Idempotency-Key"], body), move)
        if fault != "hang up":
            self._send({None: 200, "refuse": 402, "error": 500, "redirect": 302}[fault], {})

    def _speak_mcp(self, message):
        if "id" not in message:
            return self._send(202, None)
        reply = {"error": {"code": -32601, "message": "Method not found"}}
        if message["method"] == "initialize":
            about = {"name": "bank", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
        elif message["method"] == "tools/list":
            schema = RICH if self.path.endswith("rich") else PLAIN
            reply = {"result": {"tools": [{"name": "pay", "inputSchema": schema}]}}
        elif message["method"] == "tools/call":
            given = message["params"]
            fault = self.server.pay(Payment(given["_meta"]["remit/idempotencyKey"], given["arguments"]), None)
            if fault == "hang up":
                return None
            if fault == "redirect":
                return self._send(503, {})
            reply = {"result": {"content": [{"type": "text", "text": fault or "paid"}], "isError": fault == "error"}}
            if fault == "refuse":
                reply = {"error": {"code": -32602, "message": "The account is closed."}}
        return self._send(200, {"jsonrpc": "2.0", "id": message["id"]} | reply)

    def _send(self, status, value):
        body = b"" if value is None else json.dumps(value).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
