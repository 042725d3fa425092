from releases.surface import listed, present


def test_no_public_name_has_gone_or_changed():
    assert sorted(listed() - present()) == []


def test_every_public_name_is_listed():
    new = sorted(present() - listed())
    assert new == [], "if they are to stay for good, run tests/releases/surface.py"
