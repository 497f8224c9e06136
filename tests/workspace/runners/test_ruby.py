"""Results test by test from real RSpec, Minitest and test-unit runs."""

import pytest

from app.settings.sections.sandbox import SandboxSettings
from tests.support.runners import install_runners, run_project_tests

LIBRARY = {"lib/cart.rb": "module Cart\n  def self.total = misspelled\nend\n"}
RSPEC_PROJECT = LIBRARY | {
    "Gemfile": 'gem "rspec"\ngem "rake"\n',
    ".rspec": "--format documentation --fail-fast --order random\n",
    "Rakefile": """
        require "rspec/core/rake_task"
        RSpec::Core::RakeTask.new(:spec)
        task(:lint) { abort "Lint failed" }
    """,
    "spec/cart_spec.rb": """
        require "cart"
        RSpec.describe Cart do
          it("has a \\"total\\" in €") { Cart.total }
          it("has a discount") { Cart.discount }
          xit("is later") {}
          context("when empty") do
            it { expect(1).to eq(1) }
            it { expect(1).to eq(2) }
          end
        end
    """,
}
RSPEC_CASES = {
    'spec/cart_spec.rb::Cart::has a "total" in €': "failed",
    "spec/cart_spec.rb::Cart::has a discount": "error",
    "spec/cart_spec.rb::Cart::is later": "skipped",
    "spec/cart_spec.rb::Cart::when empty::example": "passed",
    "spec/cart_spec.rb::Cart::when empty::example (#2)": "failed",
}
UNIT_TEST = """
    require "{library}"
    require "cart"
    class CartTest < {base}
      def test_adds = assert(true)
      def test_count = assert_equal(4, 3)
      def test_total = Cart.total
      def test_discount = Cart.discount
      def test_later = {skip}("not ready")
    end
"""


async def run_ruby_tests(tmp_path, files, **settings):
    install_runners()
    return await run_project_tests(tmp_path, files, SandboxSettings(), **settings)


@pytest.mark.parametrize(
    ("test", "expected_state"),
    [
        (None, "tests_failed"),
        ("bundle exec rake spec", "tests_failed"),
        ("rake spec lint", "incomplete"),
    ],
)
async def test_rspec_reports_each_example_beside_own_formatter(tmp_path, test, expected_state):
    run = await run_ruby_tests(tmp_path, RSPEC_PROJECT, test=test)
    assert run.cases == RSPEC_CASES, run.output
    assert [step.state for step in run.steps] == [expected_state]
    assert "5 examples, 3 failures, 1 pending" in run.output


@pytest.mark.parametrize(
    "spec", ["require 'missing'", "RSpec.describe('a') { it('b') {}; it('c') { exit!(0) } }"]
)
async def test_rspec_that_stops_early_is_incomplete(tmp_path, spec):
    files = {"Gemfile": 'gem "rspec"', "spec/a_spec.rb": spec}
    run = await run_ruby_tests(tmp_path, files)
    assert [step.state for step in run.steps] == ["incomplete"], run.output


@pytest.mark.parametrize(
    ("gem", "library", "base", "skip", "rakefile"),
    [
        ("minitest", "minitest/autorun", "Minitest::Test", "skip", ""),
        (
            "test-unit",
            "test/unit",
            "Test::Unit::TestCase",
            "omit",
            'require "rake/testtask"\nRake::TestTask.new { |task| task.pattern = "test/*.rb" }',
        ),
    ],
)
async def test_unit_frameworks_report_each_test(tmp_path, gem, library, base, skip, rakefile):
    files = LIBRARY | {
        "Gemfile": f'gem "{gem}"\ngem "rake"\n',
        "Rakefile": rakefile,
        "test/cart_test.rb": UNIT_TEST.format(library=library, base=base, skip=skip),
    }
    run = await run_ruby_tests(tmp_path, files)
    prefix = "test/cart_test.rb::CartTest::test_"
    assert run.cases == {
        f"{prefix}adds": "passed",
        f"{prefix}count": "failed",
        f"{prefix}total": "failed",
        f"{prefix}discount": "error",
        f"{prefix}later": "skipped",
    }, run.output
    assert [step.state for step in run.steps] == ["tests_failed"]
