"""The line to the guest, on which every other test here rests."""


def test_a_long_script_arrives_whole_while_orphans_end(guest):
    guest.start("sh -c 'while :; do (true &); done'")
    assert guest.sh(f"printf %s {'x' * 3000} | wc -c") == "3000"
