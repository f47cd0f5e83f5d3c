"""A chain on loopback with a token on it, and the official facilitator behind HTTP."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from eth_account import Account
from fastapi import FastAPI
from outside import node_packages
from serving import running
from web3 import Web3
from x402 import x402FacilitatorSync
from x402.mechanisms.evm.exact.facilitator import ExactEvmScheme
from x402.mechanisms.evm.signers import FacilitatorWeb3Signer
from x402.schemas import VerifyRequest

from remit.services import Asset

NETWORK = "eip155:31337"


class Evm:
    def __init__(self, rpc, modules):
        self.rpc, self.web3 = rpc, Web3(Web3.HTTPProvider(rpc))
        self.web3.eth.default_account = self.web3.eth.accounts[0]
        settings = {
            "viaIR": True,
            "optimizer": {"enabled": True},
            "outputSelection": {"*": {"*": ["abi", "evm.bytecode"]}},
        }
        source = {"Dollar": {"content": Path(__file__).with_name("Dollar.sol").read_text()}}
        job = json.dumps({"language": "Solidity", "sources": source, "settings": settings})
        script = "console.log(require('solc').compile(process.argv[1]))"
        built = json.loads(subprocess.check_output(["node", "-e", script, job], cwd=modules))["contracts"]["Dollar"][
            "Dollar"
        ]
        factory = self.web3.eth.contract(abi=built["abi"], bytecode=built["evm"]["bytecode"]["object"])
        self.token = self.web3.eth.contract(self.send(factory.constructor()).contractAddress, abi=built["abi"])
        self.asset = Asset(NETWORK, self.token.address, "Test Dollar", "1")
        # A test may replace these, to act just before or just after the money moves.
        self.before_settling = self.after_settling = lambda: None
        self.settlements = 0

    def send(self, function):
        return self.web3.eth.wait_for_transaction_receipt(function.transact())

    def account(self, units=0):
        account = Account.create()
        self.send(self.token.functions.mint(account.address, units))
        return account

    def balance(self, account):
        return self.token.functions.balanceOf(account.address).call()

    def cash(self, payment):
        """Put a signed authorization on the chain, without the facilitator."""
        given, signature = payment.payload["authorization"], bytes.fromhex(payment.payload["signature"][2:])
        numbers = [int(given[name]) for name in ("value", "validAfter", "validBefore")]
        arguments = [
            given["from"],
            given["to"],
            *numbers,
            given["nonce"],
            signature[64],
            signature[:32],
            signature[32:64],
        ]
        self.send(self.token.functions.transferWithAuthorization(*arguments))

    def facilitator_app(self):
        payer_of_gas, app, one_at_a_time = Account.create(), FastAPI(), threading.Lock()
        self.web3.provider.make_request("anvil_setBalance", [payer_of_gas.address, hex(10**20)])
        official = x402FacilitatorSync()
        official.register([NETWORK], ExactEvmScheme(FacilitatorWeb3Signer(payer_of_gas.key.hex(), self.rpc)))

        @app.get("/supported")
        def supported():
            return official.get_supported()

        @app.post("/verify")
        def verify(body: VerifyRequest):
            return official.verify(body.payment_payload, body.payment_requirements)

        @app.post("/settle")
        def settle(body: VerifyRequest):
            self.before_settling()
            with one_at_a_time:
                self.settlements += 1
                settled = official.settle(body.payment_payload, body.payment_requirements)
            self.after_settling()
            return settled

        return app


@contextmanager
def local_evm():
    modules = node_packages("chain", "@foundry-rs/anvil@1.7.1", "solc@0.8.28")
    anvil = next(modules.glob("node_modules/@foundry-rs/anvil-*/bin/anvil"))
    with subprocess.Popen([anvil, "--host", "127.0.0.1", "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[1] for line in process.stdout if (found := re.match(r"Listening on (\S+)", line)))
            threading.Thread(target=process.stdout.read, daemon=True).start()
            evm = Evm(f"http://{address}", modules)
            with running(evm.facilitator_app()) as evm.facilitator:
                yield evm
        finally:
            process.terminate()
