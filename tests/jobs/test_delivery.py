"""A small delivery, from the first unit to its page, with no file edited by hand."""

from tests.support.delivery import came_out_right, deliver


def test_a_delivery_at_one_address_comes_out_right(ws):
    lot, verdicts = deliver(ws, 7)
    assert came_out_right(lot, 7), lot
    assert verdicts[1:4] == [("SN-0O2", "ACCEPT"), ("SN-002", "INCOMPLETE"), ("SN-002", "ACCEPT")]
    assert "O typed for 0" in (ws.root / lot["report"]).read_text()
