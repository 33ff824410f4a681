#include "conf/schema.h"
#include "tests/unit/inspect_support.h"

static struct sample {
	const struct conf_node *node;
	struct slice name;
	int64_t workers;
	bool quiet;
	int colour;
	struct conf_list tags;
	struct conf_map labels;
} sample;

static const struct conf_key sample_keys[] = {
	{ CONF_KEY(struct sample, name), &conf_string, .required = true },
	{ CONF_KEY(struct sample, workers), .type = CONF_RANGE(1, 8) },
	{ CONF_KEY(struct sample, quiet), .type = &conf_flag },
	{ CONF_KEY(struct sample, colour), .type = CONF_ONE_OF("red", "green") },
	{ CONF_KEY(struct sample, tags), .type = &conf_strings },
	{ CONF_KEY(struct sample, labels), .type = CONF_MAP_OF(&conf_string) },
	{ 0 },
};
static const struct conf_type sample_type = CONF_RECORD_OF(struct sample, sample_keys);

static bool load(const char *text)
{
	const struct conf_node *root = conf_parse(exactly(slice_of_string(text)), "f", &arena, &err);
	sample = (struct sample){ 0 };
	return root && conf_read(root, &sample_type, &sample, &arena, &err);
}

TEST(every_form_is_read)
{
	assert_accepted(
		load("name: &n 12\nworkers: 8\nquiet: true\ncolour: green\ntags: [no, *n]\nlabels: {a: b}"),
		"");
	assert_slice(sample.name, "12");
	assert_true(sample.workers == 8 && sample.quiet && sample.colour == 2 && sample.tags.count == 2);
	assert_slice(((struct slice *)sample.tags.items)[1], "12");
	assert_slice(sample.labels.keys[0]->text, "a");
}

TEST(empty_values_count_as_omitted)
{
	assert_accepted(load("name: a\nworkers: 0\nquiet:\ncolour: ''\ntags: []\nlabels: ~"), "");
	assert_true(!sample.workers && !sample.quiet && !sample.colour && !sample.tags.count &&
		    !sample.labels.count);
}

TEST(errors_give_their_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "", "f:1:1: `the document` needs a value for `name`" },
		{ "name: a\nworkres: 1",
		  "f:2:1: unknown key `workres` in `the document`; did you mean `workers`?" },
		{ "colour: purple",
		  "f:1:9: unknown value `purple` for `colour`; expected one of red, green" },
		{ "workers: 99999999999999999999", "f:1:10: `workers` must be from 1 to 8" },
		{ "workers: 1.0", "whole number" },
		{ "quiet: yes", "true or false" },
		{ "tags: a", "needs a list" },
		{ "name: [a]", "needs a string here, not a list" },
		{ "<<: {name: a}", "merge keys" },
		{ "name: a\n---\nname: b", "f:3:1: a second document" },
		{ "name: a\ntags: [\xff]", "f:2:8: " },
		{ "name: \"\\0\"", "NUL" },
		{ "name: !!binary YQ==", "tag" },
		{ "[a]: b", "a key must be a string" },
		{ "tags: &a [*a]", "no anchor" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(load(cases[i][0]), cases[i][0], cases[i][1]);
}

TEST(a_repeated_key_is_found_among_many)
{
	const char *text = "labels:\n";
	for (int i = 0; i <= 100; i++)
		text = FORMAT("%s  k%d: v\n", text, i % 100);
	assert_refused(load(text), text, "f:102:3: the key `k0` is repeated; it is first on line 2");
}

TEST(depth_and_aliases_are_bounded)
{
	const char *wide = "a0: &a0 [x]\n", *deep = wide;
	for (int i = 1; i < 100; i++) {
		wide = FORMAT("%sa%d: &a%d [%s]\n", wide, i, i, repeated(FORMAT("*a%d,", i - 1), 9));
		deep = FORMAT("%sa%d: &a%d [*a%d]\n", deep, i, i, i - 1);
	}
	assert_refused(load(wide), "wide aliases", "aliases expand");
	assert_refused(load(deep), "deep aliases", "aliases expand");
	assert_refused(load(repeated("[", MIB)), "brackets", "nested");
	assert_refused(load(repeated("#", CONF_MAX_TEXT + 1)), "a long text", "larger than 4 MiB");
}

TEST(tag_directives_are_refused_however_many_there_are)
{
	struct buffer many = buffer_with_limit(CONF_MAX_TEXT);
	for (int i = 0; i < 200000; i++)
		buffer_printf(&many, "%%TAG !a%d! b\n", i);
	assert_refused(load(string_of(contents_of(&many))), "many directives", "%TAG");
	assert_refused(load("%TAG !! a\n--- !!b {}"), "one directive", "%TAG");
	assert_accepted(load("%YAML 1.1\n--- {name: a}"), "a version");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_is_read),
		cmocka_unit_test(empty_values_count_as_omitted),
		cmocka_unit_test(errors_give_their_place_and_cause),
		cmocka_unit_test(a_repeated_key_is_found_among_many),
		cmocka_unit_test(depth_and_aliases_are_bounded),
		cmocka_unit_test(tag_directives_are_refused_however_many_there_are),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
