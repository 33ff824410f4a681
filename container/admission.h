/* Refuses a container that could get around its supervisor, by what its configuration asks for. */
#pragma once

#include "container/spec.h"

/* Also drops the capabilities that engines give by default but that a container may not keep. */
MUST_CHECK bool admission_check_process(json_t *process, struct error *err);

/* Namespaces, devices and the process. */
MUST_CHECK bool admission_check(struct spec *spec, struct error *err);

/* For a bundle that has no engine to turn its network off. */
void admission_add_network_namespace(struct spec *spec);
