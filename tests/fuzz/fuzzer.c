/* libFuzzer's entry points. $FUZZ_TARGET names the target; without it, the names are listed.
 * The target's seeds are written to the folder $FUZZ_SEEDS, if that is set. */
#include "tests/fuzz/fuzz.h"

#include "common/file.h"

#include <fcntl.h>
#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len);

static const struct fuzz_target *chosen;

static void write_seeds(const char *folder)
{
	for (size_t i = 0; i < chosen->seed_count; i++) {
		const char *path = arena_printf(&fuzz_arena, "%s/seed-%zu", folder, i);
		AUTO(fd_closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
		REQUIRE(fd >= 0 && file_write_all(fd, chosen->seeds[i]));
	}
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	const char *name = getenv("FUZZ_TARGET"), *folder = getenv("FUZZ_SEEDS");
	for (const struct fuzz_target *target = fuzz_targets; target; target = target->next) {
		if (!name)
			puts(target->name);
		else if (strcmp(name, target->name) == 0)
			chosen = target;
	}
	if (!chosen && name)
		report("there is no fuzz target `%s`", name);
	if (!chosen)
		exit(name ? 2 : 0);
	if (folder)
		write_seeds(folder);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
	fuzz_run(chosen, slice_of(bytes, len));
	return 0;
}
