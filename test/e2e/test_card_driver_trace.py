"""Our driver asks the firmware for what DPDK's does, field by field, apart from the differences explained here."""
import pytest

from harness import MODELS, dpdk_testpmd, installed, pci

ARGUMENTS = ["--rxq=2", "--txq=2", "--rxd=512", "--txd=512"]

# These name other objects, or places in memory, so only their presence is compared.
REFERENCES = {"number", "cqn", "tis_num_0", "transport_domain", "indirect_table", "inline_rqn", "entries", "uar_page",
              "c_eqn", "counter_set_id", "cq_umem_id", "dbr_umem_id", "dbr_addr", "wq.pd", "wq.uar_page",
              "wq.wq_umem_id", "wq.dbr_umem_id", "wq.dbr_addr"}

EXPLAINED = {
    ("rqt", "rqt_max_size"): "we leave room for the largest table that the card offers; DPDK stops at 512",
    ("tx cq", "log_cq_size"): "ours has a place for every descriptor's flush error; DPDK's for its own requests only",
    ("sq", "min_wqe_inline_mode"): "we state the vport's minimum, as Linux does; DPDK just keeps to it",
    ("rq", "ts_format"): "we name the clock; DPDK takes the default and then finds out which that is",
    ("sq", "ts_format"): "as for the RQ",
}


def commands(run):
    """The fields of port 0's firmware commands, by the role of the object. DPDK's drop queue is left out."""
    lines = [line for line in run.trace if "errno" not in line]
    created = {line["created"]: line["fields"] for line in lines if line["request"].startswith("CREATE")}

    def of(request, keep=lambda fields: True):
        return [line["fields"] for line in lines if line["request"] == request and keep(line["fields"])]
    rq, sq = of("CREATE_RQ", lambda fields: "wq.log_wq_sz" in fields)[-1], of("CREATE_SQ")[-1]
    tir = of("CREATE_TIR", lambda fields: fields.get("outer.selected_fields") == 3 and "outer.ipv6" not in fields)[-1]
    roles = {"rq": rq, "sq": sq, "rx cq": created[rq["cqn"]], "tx cq": created[sq["cqn"]],
             "tis": created[sq["tis_num_0"]], "tir": tir, "rqt": created[tir["indirect_table"]],
             "rq start": of("MODIFY_RQ", lambda fields: fields.get("state") == 1)[-1],
             "sq start": of("MODIFY_SQ", lambda fields: fields.get("state") == 1)[-1]}
    registered = {fields["access"] for fields in of("reg_mr")}
    assert len(registered) == 1
    roles["packet memory"] = {"access": registered.pop()}
    roles["ring memory"] = {"access": max(fields.get("access", 0) for fields in of("reg_umem"))}
    return {(role, name): "set" if name in REFERENCES else value
            for role, fields in roles.items() for name, value in fields.items()}


@pytest.mark.parametrize("model", MODELS)
def test_our_commands_match_dpdks(sim, model):
    options = ["--model", model, "--port", "sink"]
    runs = [sim(options, [installed("millrace-testpmd"), "--no-huge", "-a", pci(0), "--", *ARGUMENTS]),
            sim(options, dpdk_testpmd(*ARGUMENTS))]
    for run in runs:
        run.wait_for_output("Press enter")
        run.finish()
    ours, theirs = map(commands, runs)
    assert len(ours) > 40
    assert {key: (ours.get(key, 0), theirs.get(key, 0)) for key in ours | theirs
            if ours.get(key) != theirs.get(key) and key not in EXPLAINED} == {}
