from fraudline.offline.datasets.loader import load_for_training
from tests.support.tables import get_error_message, make_export, save_table


def test_file_inside_a_given_directory_is_rejected(tmp_path):
    path = save_table(tmp_path, make_export())
    assert "is inside a directory that is also given" in get_error_message(load_for_training, [path, tmp_path])
