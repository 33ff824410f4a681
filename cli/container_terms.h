/* What the options and the policy mean for a container. */
#pragma once

#include "cli/launcher.h"
#include "container/engine.h"
#include "container/furnishing.h"

/* Before the engine sees the command, which it would store. Call it once the credentials are gathered. */
MUST_CHECK bool container_terms_check_command(const struct run_options *options, struct error *err);

/* Settles the policy, with programs as they are in `root`, and checks the container's configuration by it. */
MUST_CHECK bool container_terms_settle(struct run_options *options, json_t *config, int root,
				       struct error *err);

/* Adds what container/volumes.h, rootfs.h and keeper.h read. */
MUST_CHECK bool container_terms_write(const struct run_options *options, struct spec *terms,
				      struct error *err);
