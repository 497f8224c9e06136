# Appends a JSON line for each test of RSpec, Minitest or test-unit, beside their own reporters.
# RUBYOPT loads it before Bundler, so it requires no library: that would activate a gem's version.
module JanitorReporter
  REPORT_PATH = ENV["JANITOR_RUBY_REPORT"]
  HIDES_FAILURES = ENV.key?("JANITOR_RUBY_HIDE_FAILURES") && File.basename($0) != "rake"
  TEST_PATH = %r{/(?:test|spec)/|_(?:test|spec)\.rb\z}

  class << self
    # Yields to a framework's run. One that never ends leaves a start without a finish.
    def record_run
      return yield if @is_running # A test may run the framework itself.

      ENV.delete("JANITOR_RUBY_REPORT") # So may a test's subprocess.
      @is_running = true
      append_event("event" => "start")
      result = yield
      append_event("event" => "finish")
      @is_running = false
      @has_finished = true
      result
    end

    def record_test(file, name, status, detail = "", line = 0)
      @has_failures = true if %w[failed error].include?(status)
      append_event(
        "event" => "test", "file" => file.to_s.empty? ? "" : File.expand_path(file, @directory),
        "name" => name.gsub(/0x\h{8,}/, "0x"), "status" => status, "detail" => detail.to_s[0, 2000],
        "line" => line.to_i
      )
    end

    def record_failure(file, name, error, line)
      status = missing_code?(error) ? "error" : "failed"
      record_test(file, name, status, describe_error(error), line)
    end

    def describe_error(error)
      "#{error.message.to_s.strip.lines.first(8).map(&:strip).join(' ')} (#{error.class})"
    end

    # Yields unless the caller is inside a test, whose own runs of the framework are not results.
    def guard_test
      depth = Thread.current[:janitor_test_depth] || 0
      Thread.current[:janitor_test_depth] = depth + 1
      yield depth.zero?
    ensure
      Thread.current[:janitor_test_depth] = depth
    end

    def install
      @directory = Dir.pwd
      # This handler is registered first, so it runs after those of the frameworks.
      at_exit { exit(0) if HIDES_FAILURES && @has_finished && @has_failures && !@is_running }
      TracePoint.new(:end) { |trace| attach_hook(trace.self) }.enable
    end

    private

    def attach_hook(definition)
      case Module.instance_method(:name).bind(definition).call
      when "RSpec::Core::Runner" then definition.prepend(RSpecRunner)
      when "RSpec::Core::Reporter" then definition.prepend(RSpecReporter)
      when "RSpec::Core::Example" then definition.prepend(RSpecExample)
      when "Minitest" then definition.singleton_class.prepend(MinitestRunner)
      when "Minitest::CompositeReporter" then definition.prepend(MinitestReporter)
      when "Test::Unit::UI::TestRunnerMediator" then definition.prepend(TestUnitRunner)
      when "Test::Unit::TestCase" then definition.prepend(TestUnitCase)
      end
    end

    # Returns whether the test itself refers to code that does not exist, or calls it wrongly.
    def missing_code?(error)
      return true if error.is_a?(ScriptError) && !error.is_a?(NotImplementedError)

      frames = (error.backtrace || []).map { |frame| frame[/\A[^:]*/] }
      if error.is_a?(ArgumentError) && error.message =~ /wrong number of arg|unknown keyword/
        frames = frames.drop(1) # The first frame is the method that was called.
      elsif !error.is_a?(NameError) || error.message =~ /for nil\b/
        return false
      end
      frame = frames.map { |path| File.expand_path(path) }.find { |path| path.start_with?(@directory) }
      frame.nil? || TEST_PATH.match?(frame)
    end

    def append_event(fields)
      members = fields.map { |key, value| "\"#{key}\":#{encode_value(value)}" }
      File.write(REPORT_PATH, "{#{members.join(',')}}\n", mode: "a")
    end

    def encode_value(value)
      return value.to_s if value.is_a?(Integer)

      text = value.dup.force_encoding("UTF-8").scrub
      "\"#{text.encode('UTF-16BE').unpack('n*').map { |unit| encode_unit(unit) }.join}\""
    end

    def encode_unit(unit)
      is_plain = unit.between?(0x20, 0x7e) && unit != 0x22 && unit != 0x5c
      is_plain ? unit.chr : format("\\u%04x", unit)
    end
  end

  module RSpecRunner
    def run(*)
      JanitorReporter.record_run { super }
    end
  end

  module RSpecExample
    def run(*)
      JanitorReporter.guard_test { super }
    end
  end

  module RSpecReporter
    def example_finished(example)
      record_example(example) if (Thread.current[:janitor_test_depth] || 0) <= 1
      super
    end

    def notify_non_example_exception(error, context)
      if (Thread.current[:janitor_test_depth] || 0).zero?
        file = context[/while loading (.+)\.\z/, 1]
        JanitorReporter.record_test(file, "", "error", JanitorReporter.describe_error(error))
      end
      super
    end

    def fail_fast_limit_met?
      (Thread.current[:janitor_test_depth] || 0) > 1 && super
    end

    private

    def record_example(example)
      metadata = example.metadata
      groups = example.example_group.parent_groups.reverse.map(&:description)
      # RSpec describes an untitled example by its last matcher, which depends on the outcome.
      title = metadata[:description_args].empty? ? "example" : example.description
      name = [*groups, title].join("::")
      file = metadata[:rerun_file_path]
      result = example.execution_result
      line = metadata[:line_number]
      case result.status
      when :passed then JanitorReporter.record_test(file, name, "passed", "", line)
      when :pending then JanitorReporter.record_test(file, name, "skipped", result.pending_message, line)
      else JanitorReporter.record_failure(file, name, result.exception, line)
      end
    end
  end

  module MinitestRunner
    def run(arguments = [])
      JanitorReporter.record_run { super(arguments - %w[-f --fail-fast]) }
    end
  end

  module MinitestReporter
    def record(result)
      file, line = result.source_location
      # A spec's methods are numbered in the order of their definition.
      name = "#{result.klass}::#{result.name.sub(/\Atest_\d{4}_/, '')}"
      if result.skipped?
        JanitorReporter.record_test(file, name, "skipped", result.failure.message, line)
      elsif result.failure
        JanitorReporter.record_failure(file, name, result.failure.error, line)
      else
        JanitorReporter.record_test(file, name, "passed", "", line)
      end
      super
    end
  end

  module TestUnitRunner
    def run(*)
      JanitorReporter.record_run { super }
    end
  end

  module TestUnitCase
    def run(result, *, **)
      JanitorReporter.guard_test do |is_outermost|
        fault_count = result.faults.size
        value = super
        record_faults(result.faults.drop(fault_count)) if is_outermost
        value
      end
    end

    private

    def record_faults(faults)
      file, line = respond_to?(method_name) ? method(method_name).source_location : nil
      name = "#{self.class.name}::#{local_name}"
      fault = faults.reject { |candidate| candidate.label == "Notification" }.first
      case fault&.label
      when nil then JanitorReporter.record_test(file, name, "passed", "", line)
      when "Error" then JanitorReporter.record_failure(file, name, fault.exception, line)
      when "Failure" then JanitorReporter.record_test(file, name, "failed", fault.message, line)
      else JanitorReporter.record_test(file, name, "skipped", fault.message, line)
      end
    end
  end

  install if REPORT_PATH
end
