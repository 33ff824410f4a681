/* A container's configuration, and the merging of its seccomp profile. */
#include "container/admission.h"
#include "container/seccomp_profile.h"
#include "tests/fuzz/fuzz.h"

FUZZ_TARGET(oci_config,
	    SEED("{\"process\":{\"env\":[\"A=\\\"1\"],\"rlimits\":[{\"hard\":18446744073709551615}],"
		 "\"capabilities\":{\"bounding\":[\"CAP_KILL\",\"CAP_NET_RAW\"]}},\"linux\":{\"namespaces\":["
		 "{\"type\":\"network\"},{\"type\":\"pid\"},{\"type\":\"ipc\"},{\"type\":\"mount\"}]}}"),
	    SEED("{\"linux\":{\"seccomp\":{\"defaultAction\":\"SCMP_ACT_ERRNO\",\"syscalls\":["
		 "{\"names\":[\"ioctl\",\"connect\",\"brk\"],\"action\":\"SCMP_ACT_ALLOW\"},"
		 "{\"names\":[\"socket\"],\"action\":\"SCMP_ACT_ALLOW\","
		 "\"args\":[{\"index\":0,\"value\":40,\"op\":\"SCMP_CMP_NE\"}]},"
		 "{\"names\":[\"clone\"],\"action\":\"SCMP_ACT_KILL\",\"errnoRet\":1,\"args\":[{\"index\":0,"
		 "\"value\":2114060288,\"valueTwo\":0,\"op\":\"SCMP_CMP_MASKED_EQ\"}]}]}}}"))
{
	AUTO(spec_free) struct spec spec = { 0 }, again = { 0 };
	if (!spec_parse(&spec, in, &fuzz_err))
		return false;
	bool is_admitted = admission_check(&spec, &fuzz_err);
	if (!seccomp_profile_merge(&spec, "/listener", &fuzz_err))
		return false;
	struct buffer *first = fuzz_buffer(), *second = fuzz_buffer();
	if (!spec_write(&spec, first, &fuzz_err))
		return false;
	REQUIRE(spec_parse(&again, buffer_slice(first), &fuzz_err));
	REQUIRE(spec_write(&again, second, &fuzz_err));
	REQUIRE(slice_equal(buffer_slice(first), buffer_slice(second)));
	return is_admitted;
}
