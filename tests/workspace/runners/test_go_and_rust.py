"""Results test by test from the real Go and Rust tools."""

import pytest

from tests.support.runners import create_runner_settings, install_runners, run_project_tests

GO_PROJECT = {
    "go.mod": "module example.com/shop\n\ngo 1.22\n",
    "Makefile": "test:\n\t@go test -json -failfast ./... > report.json\n",
    "cart/cart_test.go": """
        package cart

        import "testing"

        func TestBroken(t *testing.T) { t.Error("got 3, expected 4") }
        func TestTable(t *testing.T) {
            t.Run("one item", func(t *testing.T) {})
            t.Run("empty", func(t *testing.T) { t.Skip("not ready") })
        }
    """,
    "tax/tax_test.go": "package tax\n\nvar _ = missing\n",
}
RUST_PROJECT = {
    "Cargo.toml": '[package]\nname = "shop"\nedition = "2021"\n[features]\nextra = []\n',
    ".github/workflows/ci.yml": """
        on: push
        jobs:
          test:
            runs-on: ubuntu-latest
            steps:
              - run: cargo test --features extra
    """,
    "src/lib.rs": """
        #[test]
        fn broken() { println!("output"); panic!("got 3, expected 4") }
        #[test]
        #[ignore = "slow"]
        fn large() {}
    """,
    "tests/extra.rs": '#[cfg(feature = "extra")]\n#[test]\nfn works() {}\n',
}


async def test_go_commands_report_each_test(tmp_path):
    setup = f"cp -r {install_runners()}/go-cache /env/go-cache"
    test = (
        "export GOCACHE=/env/go-cache GOFLAGS=-vet=off; "
        "go test ./... && make test && "
        "gotestsum --format dots --jsonfile own.json -- -failfast ./... && grep skip own.json"
    )
    settings = await create_runner_settings()
    run = await run_project_tests(tmp_path, GO_PROJECT, settings, setup=setup, test=test)
    expected = {
        "example.com/shop/cart::TestBroken": "failed",
        "example.com/shop/cart::TestTable": "passed",
        "example.com/shop/cart::TestTable/empty": "skipped",
        "example.com/shop/cart::TestTable/one_item": "passed",
        "example.com/shop/tax": "error",
    }
    assert run.cases == {
        name + suffix: status
        for suffix in ("", " (step 2)", " (step 3)")
        for name, status in expected.items()
    }, run.output
    assert [step.state for step in run.steps] == ["tests_failed"] * 3
    assert '"Action":"skip"' in run.output
    assert run.messages["example.com/shop/cart::TestBroken (step 3)"] == "got 3, expected 4"


@pytest.mark.parametrize(
    "test", [None, "cargo t -q --all-features --color always -- --nocapture --test-threads 1"]
)
async def test_cargo_reports_each_test(tmp_path, test):
    run = await run_project_tests(tmp_path, RUST_PROJECT, await create_runner_settings(), test=test)
    assert run.cases == {
        "src/lib.rs::broken": "failed",
        "src/lib.rs::large": "skipped",
        "tests/extra.rs::works": "passed",
    }, run.output
    assert run.messages["src/lib.rs::broken"] == "got 3, expected 4"
