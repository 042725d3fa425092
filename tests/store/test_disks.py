from pathlib import Path

from support.disks import in_own_mounts


def test_commands_on_a_full_or_read_only_disk(tmp_path):
    in_own_mounts(Path(__file__).with_name("on_a_small_disk.py"), tmp_path)
