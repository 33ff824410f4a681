#include "sandbox-setup/image.h"

#include "sandbox-setup/invocation.h"

/* These keep a whole lineage within one handoff packet. A longer path is cut, so it names no file. */
enum { MAX_PATH_SIZE = 1536, MAX_SCRIPT_END = 1024 };

#define MAX_ENVIRONMENT_BYTES (8 * MIB) /* more than the kernel allows */
#define MAX_VARIABLE_BYTES (16 * KIB)

static bool read_variables(struct image *image, pid_t thread)
{
	const struct process_layout *layout = &image->key.layout;
	size_t len = layout->environment_end - layout->environment_start;
	AUTO(freep) uint8_t *environment = len <= MAX_ENVIRONMENT_BYTES ? malloc(len + 1) : NULL;
	if (!environment || !process_read_memory(thread, layout->environment_start, environment, len))
		return false;
	invocation_select_variables(slice_of(environment, len), &image->variables);
	return !image->variables.failed;
}

static void read_arguments(struct image *image, const struct process *process, struct image_exec exec)
{
	const struct process_layout *layout = &image->key.layout;
	uint8_t space[PEDIGREE_MAX_ARGUMENTS];
	size_t whole_len = layout->environment_start - layout->arguments_start;
	struct slice arguments = slice_of(space, size_min(whole_len, sizeof space));
	if (!process_read_memory(process->thread, layout->arguments_start, space, arguments.len))
		arguments.len = 0;
	struct slice script = invocation_find_script(image->path, slice_first(arguments, MAX_SCRIPT_END));
	image->script = script.len ? strndup((const char *)script.at, script.len) : NULL;
	image->pedigree = pedigree_new(exec.caller ? exec.caller->pedigree : NULL,
				       (struct pedigree_step){ .started_us = exec.time_us,
							       .pid = process->inner_pid,
							       .path = slice_of_string(image->path),
							       .arguments = arguments,
							       .is_cut = arguments.len < whole_len });
}

struct image *image_new(int proc, const struct process *process, struct image *ancestor,
			struct image_exec exec, bool at_start)
{
	char path[MAX_PATH_SIZE];
	if (!process->key.layout.inode || !process_read_path(proc, process->thread, path, sizeof path))
		return NULL;
	AUTO(image_releasep) struct image *image = malloc(sizeof *image);
	if (!image)
		return NULL;
	/* A lineage that is too long keeps its oldest part, where the agent is. */
	if (ancestor && ancestor->depth == PROGRAM_MAX_IMAGES)
		ancestor = ancestor->ancestor;
	*image = (struct image){
		.ancestor = image_hold(ancestor),
		.depth = ancestor ? ancestor->depth + 1 : 1,
		.key = process->key,
		.executable = process->executable,
		.path = strdup(path),
		.variables = buffer_with_limit(MAX_VARIABLE_BYTES),
		.references = 1,
	};
	if (!image->path)
		return NULL;
	read_arguments(image, process, exec);
	image->start_was_seen = at_start;
	if (at_start && !read_variables(image, process->thread))
		image->taint = "its environment could not be checked";
	return MOVE(image);
}

struct image *image_hold(struct image *image)
{
	if (image)
		image->references++;
	return image;
}

void image_release(struct image *image)
{
	if (!image || --image->references)
		return;
	image_release(image->ancestor);
	pedigree_release(image->pedigree);
	buffer_free(&image->variables);
	free(image->path);
	free(image->script);
	free(image);
}

struct program image_describe(const struct image *image, uint32_t pid,
			      struct program_image space[PROGRAM_MAX_IMAGES])
{
	struct program program = { PROGRAM_KNOWN, pid, slice_of_string(image->script), space, image->depth };
	for (; image; image = image->ancestor, space++) {
		*space = (struct program_image){ .path = slice_of_string(image->path),
						 .trust = image->verdict.trust,
						 .distrust_reason = slice_of_string(image->verdict.reason),
						 .hashed = image->verdict.hashed };
		memcpy(space->sha256, image->verdict.sha256, SHA256_SIZE);
	}
	return program;
}
