#include "conf/json.h"
#include "credstore/sigv4.h"
#include "tests/unit/inspect_support.h"

#include <glob.h>

/* The vectors are not valid HTTP: a target may hold spaces, and one field is folded. */
static struct http_message read_request(struct slice text, struct slice *body)
{
	struct http_message request = { 0 };
	struct slice line, name;
	slice_cut(&text, '\n', &line);
	slice_cut(&line, ' ', &request.method);
	request.target = slice_first(line, line.len - strlen(" HTTP/1.1"));
	while (slice_cut(&text, '\n', &line) && line.len) {
		if (line.at[0] == ' ') {
			struct slice *value = &request.fields.items[request.fields.count - 1].value;
			*value = slice_of_string(FORMAT("%.*s%.*s", SLICE_ARGS(*value), SLICE_ARGS(line)));
		} else {
			slice_cut(&line, ':', &name);
			assert_true(http_fields_add(&request.fields, &arena, name, line));
		}
	}
	assert_true(http_message_settle(&request, &arena, &err));
	*body = text;
	return request;
}

static const char *authorization_of(const struct http_message *request)
{
	return string_of(http_fields_get(&request->fields, SLICE("authorization")));
}

static void check_vector(const char *directory)
{
	json_auto_t *context = json_load_file(FORMAT("%s/context.json", directory), 0, NULL);
	const json_t *keys = json_object_get(context, "credentials");
	struct slice body;
	struct http_message expected =
		read_request(text_of(FORMAT("%s/header-signed-request.txt", directory)), &body);
	struct http_message request = read_request(text_of(FORMAT("%s/request.txt", directory)), &body);
	struct tm time = { 0 };
	char hash[SIGV4_HEX_SIZE];
	assert_non_null(strptime(string_of(json_member(context, "timestamp")), "%Y-%m-%dT%H:%M:%SZ", &time));
	struct sigv4_signer signer = { json_member(keys, "access_key_id"),
				       json_member(keys, "secret_access_key"),
				       json_member(context, "region"),
				       json_member(context, "service"),
				       timegm(&time),
				       .keeps_segments =
					       !json_is_true(json_object_get(context, "normalize")) };
	assert_true(sigv4_hash(body, hash));
	if (json_is_true(json_object_get(context, "sign_body")))
		assert_true(http_fields_add(&request.fields, &arena, SLICE("x-amz-content-sha256"),
					    slice_of_string(hash)));
	if (json_member(keys, "token").len && !json_is_true(json_object_get(context, "omit_session_token")))
		assert_true(http_fields_add(&request.fields, &arena, SLICE("X-Amz-Security-Token"),
					    json_member(keys, "token")));
	assert_true(sigv4_sign(&signer, &request, slice_of_string(hash), &arena));
	if (strcmp(authorization_of(&request), authorization_of(&expected)) != 0)
		fail_msg("%s: %s", directory, authorization_of(&request));
}

TEST(all_38_vectors_of_aws_pass)
{
	glob_t found;
	assert_int_equal(glob(sample_path("sigv4/*/"), 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 38);
	for (size_t i = 0; i < found.gl_pathc; i++)
		check_vector(found.gl_pathv[i]);
	globfree(&found);
}

static struct sigv4_signer *sign(const char *line, bool is_s3)
{
	struct sigv4_signer *signer = arena_alloc(&arena, sizeof *signer);
	*signer = (struct sigv4_signer){ SLICE("ID"), SLICE("secret"),         SLICE("region-1"),
					 SLICE("s3"), .keeps_segments = is_s3, .encodes_once = is_s3 };
	assert_true(sigv4_sign(signer, request_of(line, ""), SLICE("UNSIGNED-PAYLOAD"), &arena));
	return signer;
}

TEST(s3_keeps_segments_and_encodes_once_unlike_other_services)
{
	assert_string_equal(sign("GET /a%3Ab", true)->signature, sign("GET /a:b", true)->signature);
	assert_string_not_equal(sign("GET /a%3Ab", false)->signature, sign("GET /a:b", false)->signature);
	assert_string_not_equal(sign("GET /a//./b", true)->signature, sign("GET /a/b", true)->signature);
	assert_string_equal(sign("GET /../a//./b", false)->signature, sign("GET /a/b", false)->signature);
}

TEST(region_is_the_label_before_amazonaws)
{
	static const char *const cases[][2] = {
		{ "b.s3.eu-west-1.amazonaws.com", "eu-west-1" },
		{ "s3.dualstack.us-east-2.amazonaws.com", "us-east-2" },
		{ "s3.cn-north-1.amazonaws.com.cn", "cn-north-1" },
		{ "b.s3-us-west-2.amazonaws.com", "us-west-2" },
		{ "my-1.s3.amazonaws.com", "" },
		{ "us-east-1.example.com", "" },
		{ "amazonaws.com", "" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_slice(sigv4_region_of_host(slice_of_string(cases[i][0])), cases[i][1]);
}

static bool sign_chunks(const char *body, size_t piece_size, struct slice *output)
{
	struct filter *filter = sigv4_chunk_filter_new(sign("PUT /a", true), &arena);
	bool is_sound = feed_in_pieces(filter, slice_of_string(body), piece_size, output);
	filter->free(filter);
	return is_sound;
}

TEST(chunks_are_signed_alike_however_they_are_split)
{
	const char *line = FORMAT(";chunk-signature=%s\r\n", repeated("0", 64));
	const char *body = FORMAT("a%s01234\n6789\r\n0%s\r\n", line, line);
	struct slice whole, split;
	assert_true(sign_chunks(body, MIB, &whole));
	assert_int_equal(whole.len, strlen(body));
	assert_null(strstr(string_of(whole), line));
	EACH_PIECE_SIZE(size)
	{
		assert_true(sign_chunks(body, size, &split));
		assert_slice(split, string_of(whole));
	}
}

TEST(malformed_chunks_break_the_stream)
{
	const char *line = FORMAT(";chunk-signature=%s\r\n", repeated("0", 64));
	const char *const cases[][2] = {
		{ "1\r\na\r\n", "not in signed" },
		{ repeated("0", 200), "not in signed" },
		{ FORMAT("x%s", line), "not in signed" },
		{ FORMAT("5%sab", line), "ends inside" },
		{ FORMAT("ffffffffffffffffff%s", line), "larger than" },
	};
	struct slice output;
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_refused(sign_chunks(cases[i][0], MIB, &output), cases[i][0], cases[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_38_vectors_of_aws_pass),
		cmocka_unit_test(s3_keeps_segments_and_encodes_once_unlike_other_services),
		cmocka_unit_test(region_is_the_label_before_amazonaws),
		cmocka_unit_test(chunks_are_signed_alike_however_they_are_split),
		cmocka_unit_test(malformed_chunks_break_the_stream),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
