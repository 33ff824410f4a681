#include "audit/entry.h"
#include "audit/log.h"
#include "audit/metrics.h"
#include "audit/verify.h"
#include "common/units.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cmocka.h>

#define AWKWARD SLICE("/\"}\n\x1b[2J\0,\"chain\":\"")

static const struct audit_subject subject = { .sandbox = SLICE_INIT("box"), .port = 443 };

static struct audit_record a_record(const char *decision, enum audit_phase phase)
{
	return (struct audit_record){ .time_us = 1798895045123456,
				      .id = audit_id_new(1798895045123456),
				      .subject = &subject,
				      .decision = decision,
				      .layer = "http",
				      .phase = phase,
				      .path = AWKWARD,
				      .bytes_sent = 7,
				      .duration_us = 1001 };
}

static void a_record_reads_back_as_it_was_written(UNUSED void **state)
{
	AUTO(buffer_free) struct buffer line = buffer_with_limit(MIB);
	struct audit_record record = a_record("deny", AUDIT_WHOLE);
	audit_record_write(&line, &record);
	struct slice rest = buffer_slice(&line), text;
	assert_true(slice_cut(&rest, '\n', &text) && !rest.len);
	AUTO(audit_entry_free) struct audit_entry entry = { 0 };
	assert_true(audit_entry_parse(&entry, text));
	assert_true(slice_equal(audit_entry_text(&entry, AUDIT_PATH), AWKWARD));
	assert_int_equal(audit_entry_time_us(&entry), record.time_us);
	assert_int_equal(audit_entry_duration_us(&entry), record.duration_us);
	assert_int_equal(audit_entry_number(&entry, AUDIT_PORT), 443);
	assert_false(audit_entry_has(&entry, AUDIT_CHAIN));
	for (size_t len = 0; len < text.len; len++)
		assert_false(audit_entry_parse(&entry, slice_first(text, len)));
}

static int make_log(void **state)
{
	char *path = *state = strdup("/tmp/postern-test-XXXXXX");
	return path ? close(mkstemp(path)) : -1;
}

static int remove_log(void **state)
{
	AUTO(freep) char *path = *state;
	return unlink(path);
}

/* As a new process would. Returns whether it worked. */
static bool append(const char *path, size_t count)
{
	struct error err;
	AUTO(audit_log_freep)
	struct audit_log *log = audit_log_open(&(struct audit_log_options){ .path = path }, &err);
	assert_non_null(log);
	AUTO(buffer_free) struct buffer batch = buffer_with_limit(MIB);
	struct audit_record record = a_record("allow", AUDIT_WHOLE);
	while (count--)
		audit_record_write(&batch, &record);
	return audit_log_append(log, &batch) && !audit_log_failure(log);
}

static void on_fault(UNUSED const struct verification *verification, const char *description)
{
	fail_msg("%s", description);
}

static struct verification verified(const char *path)
{
	struct error err;
	struct verification result = { .on_fault = on_fault };
	AUTO(audit_reader_freep)
	struct audit_reader *reader = audit_reader_open(&(struct audit_reader_options){ .path = path }, &err);
	assert_true(reader && verify_log(reader, &result, &err));
	return result;
}

/* Text in front moves the page's end through every byte of a batch's last two lines. */
static void a_write_cut_at_any_byte_verifies_before_and_after_the_next(void **state)
{
	const char *path = *state;
	struct stat status = { 0 };
	assert_true(append(path, 2) && stat(path, &status) == 0);
	for (int kept = 0; kept <= status.st_size; kept++) {
		FILE *file = fopen(path, "w");
		assert_non_null(file);
		AUTO(buffer_free) struct buffer first = buffer_with_limit(MIB);
		struct chain_hash head = chain_start();
		buffer_printf(&first, "{%*s}\n", 4096 - 3 - (int)CHAIN_SEAL_LEN - kept, "");
		assert_true(chain_seal(&first, SLICE_EMPTY, &head));
		fputs(buffer_string(&first), file);
		fclose(file);
		assert_true(append(path, 2) && truncate(path, 4096) == 0);
		uint64_t before = verified(path).record_count;
		assert_true(append(path, 1));
		struct verification after = verified(path);
		assert_int_equal(after.unsealed_count, 0);
		assert_in_range(after.record_count, before + 1, before + 2);
	}
}

static void a_write_that_does_not_fit_leaves_only_whole_sealed_records(void **state)
{
	struct rlimit usual;
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1500, usual.rlim_max });
	bool has_worked = append(*state, 100);
	setrlimit(RLIMIT_FSIZE, &usual);
	assert_false(has_worked);
	struct verification result = verified(*state);
	assert_in_range(result.record_count, 5, 7);
	assert_int_equal(result.unsealed_count, 0);
}

static void assert_exports(const struct metrics *part, const char *line)
{
	struct metrics total = { 0 };
	metrics_merge(&total, part);
	metrics_merge(&total, part);
	AUTO(buffer_free) struct buffer text = buffer_with_limit(MIB);
	metrics_write(&text, &total);
	assert_true(slice_find(buffer_slice(&text), slice_of_string(line), NULL));
}

static void a_long_stream_is_counted_once(UNUSED void **state)
{
	struct metrics metrics = { 0 };
	struct audit_record opened = a_record("allow", AUDIT_OPEN), ended = a_record("allow", AUDIT_END);
	metrics_count(&metrics, &opened);
	metrics_count(&metrics, &ended);
	assert_exports(&metrics, "{decision=\"allow\",layer=\"http\"} 2\n");
	assert_exports(&metrics, "\npostern_sent_bytes_total 14\n");
	assert_exports(&metrics, "{le=\"0.001\"} 0\npostern_duration_seconds_bucket{le=\"0.005\"} 2\n");
}

static void odd_codes_and_too_many_share_one_label(UNUSED void **state)
{
	struct metrics metrics = { 0 };
	struct audit_record record = a_record("deny", AUDIT_WHOLE);
	char code[32] = "a\"} 1\n";
	record.code = code;
	for (int i = 0; i < METRICS_CODES + 5; i++) {
		metrics_count(&metrics, &record);
		snprintf(code, sizeof code, "code_%d", i);
	}
	assert_exports(&metrics, "{code=\"code_0\"} 2\n");
	assert_exports(&metrics, "{code=\"other\"} 10\n");
}

static void sizes_and_lengths_of_time_are_read_and_shown(UNUSED void **state)
{
	uint64_t value;
	assert_true(units_parse_size(SLICE("64 MiB"), &value) && value == 64 * MIB);
	assert_true(units_parse_size(SLICE("512"), &value) && value == 512);
	assert_false(units_parse_size(SLICE("9999999999T"), &value) ||
		     units_parse_size(SLICE("1.5G"), &value));
	assert_true(units_parse_duration(SLICE("1h30m"), &value) && value == 5400);
	assert_false(units_parse_duration(SLICE("30"), &value) || units_parse_duration(SLICE_EMPTY, &value));
	assert_string_equal(units_format_size(1000).text, "1.0K");
	assert_string_equal(units_format_size(UINT64_MAX).text, "16E");
	assert_string_equal(units_format_duration(999600).text, "1.0s");
	assert_string_equal(units_format_duration(245000000).text, "4m05s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_reads_back_as_it_was_written),
		cmocka_unit_test_setup_teardown(a_write_cut_at_any_byte_verifies_before_and_after_the_next,
						make_log, remove_log),
		cmocka_unit_test_setup_teardown(a_write_that_does_not_fit_leaves_only_whole_sealed_records,
						make_log, remove_log),
		cmocka_unit_test(a_long_stream_is_counted_once),
		cmocka_unit_test(odd_codes_and_too_many_share_one_label),
		cmocka_unit_test(sizes_and_lengths_of_time_are_read_and_shown),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
