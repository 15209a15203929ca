from tools import generate


def test_the_generated_files_are_current():
    wanted = generate.files()
    paths = {path: generate.ROOT / path for path in wanted}
    stale = [path for path, full in paths.items() if not full.exists() or full.read_text() != wanted[path]]
    assert stale + generate.strays(wanted) == [], "run `make generate`"
