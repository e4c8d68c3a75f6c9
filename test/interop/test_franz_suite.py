"""franz-go's own tests of a broker, against a lone repld."""

from __future__ import annotations

import re
from pathlib import Path

from confluent_kafka.admin._scram import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.clients import Admin
from harness.process import PATIENCE_SECONDS, Process, free_port
from harness.repld import Repld
from harness.tools import go_program

# Every test of pkg/kgo that uses a broker, but for those of share groups and OAUTHBEARER, which
# repld lacks, and TestIssueProduceBrokerTooOldFailsRecords, which skips itself on Kafka too.
TESTS = [
    "Test848RegexBrokerResolves",
    "TestAddRemovePartitions",
    "TestClient_ProduceLargeMessages",
    "TestConsumeMaxDecompressBatchBytes",
    "TestConsumeRegex",
    "TestConsumeTopicRetrieval",
    "TestConsumeTopicRetrieval_Many",
    "TestDirectPartitionPurge",
    "TestGroupETL",
    "TestGroupSimple",
    "TestHookPollStart",
    "TestIssue1034",
    "TestIssue325",
    "TestIssue337",
    "TestIssue434",
    "TestIssue523",
    "TestIssue648",
    "TestIssue769",
    "TestIssue810",
    "TestIssue831",
    "TestIssue865",
    "TestIssueFetchLargerThanBrokerMaxReadBytes",
    "TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
    "TestPauseIssue489",
    "TestPing",
    "TestPooling",
    "TestSCRAMAuth",
    "TestSCRAMAuthBadCredentials",
    "TestTxnEtl",
    "TestUnknownGroupOffsetFetchPinned",
]
# These are slow, and would hold up the others in one process, as they are not marked parallel.
SERIAL_TESTS = ["TestClient_Produce", "TestPauseIssueOct2023"]


def test_every_listed_test_passes_and_none_skips(tmp_path: Path, full: bool) -> None:
    suite = go_program("kgo", "test", "-c", "-vet=off", "github.com/twmb/franz-go/pkg/kgo")
    node = Repld(tmp_path / "data")
    scram = f"127.0.0.1:{free_port()}"
    node.settings = {"sasl.enabled.mechanisms": "SCRAM-SHA-256"}
    node.start("--listen", f"PLAINTEXT://{node.address},SASL_PLAINTEXT://{scram}")
    admin = Admin(node.address)
    credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    user = UserScramCredentialUpsertion("franz", credential, b"secret")
    admin.result(admin.client.alter_user_scram_credentials([user])["franz"])

    env = {
        "KGO_SEEDS": node.address,
        "KGO_TEST_RF": "1",
        "KGO_TEST_RECORDS": "50000" if full else "5000",
        "KGO_TEST_SCRAM": "franz:secret",
        "KGO_TEST_SCRAM_SEEDS": scram,
    }
    flags = ["-test.v", "-test.parallel=64", f"-test.timeout={PATIENCE_SECONDS - 10}s"]

    def start(names: list[str]) -> Process:
        chosen = f"-test.run=^({'|'.join(names)})$"
        return Process([suite, *flags, chosen], tmp_path / f"{names[0]}.log", env)

    processes = [start(TESTS), *(start([name]) for name in SERIAL_TESTS)]
    statuses = [process.wait() for process in processes]
    output = "".join(process.output() for process in processes)
    assert re.findall(r"--- (?:FAIL|SKIP): \S+", output) == [], f"see the logs in {tmp_path}"
    assert sorted(re.findall(r"^--- PASS: (\S+)", output, re.M)) == sorted(TESTS + SERIAL_TESTS)
    assert statuses == [0] * len(processes)
    assert node.metrics()["bad_requests_total"] == 0
    node.stop()
