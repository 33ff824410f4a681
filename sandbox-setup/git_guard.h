/* Git runs what a repository's hooks and configuration name, outside the sandbox, the next time that the
 * user types `git status`. So those stay read-only, and what cannot be prevented is looked for at exit. */
#pragma once

#include "sandbox-setup/plan.h"

/* Protects the repository at the top of each writable share, shows what a linked worktree needs, and
 * passes on the caller's name and address for commits. */
void git_guard_plan(struct plan *plan);

/* Call it when the sandbox is gone. Disarms what the workload left for git to run, and says so. */
void git_guard_check(struct plan *plan);

/* Whether the user lifted the guard from `path`, by naming it for writing. */
bool git_guard_is_lifted(const struct view *view, const char *path);

/* Where the path in a file such as `.git` or `commondir` really leads, or NULL. `prefix` comes before it. */
const char *git_guard_follow(struct view *view, const char *file, const char *prefix);

typedef void git_named_visitor(void *context, const char *path, bool is_hooks);

/* Visits the hook directories and included files that a repository's and the caller's settings name, whether
 * or not they exist. An included file is read after its visit. */
void git_guard_visit_named(struct plan *plan, const char *git_directory, const char *worktree,
			   git_named_visitor *visit, void *context);
