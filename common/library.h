/* Shared libraries that few commands need. Linking one would slow the start of every sandbox.
 *
 *   #define EACH_FUNCTION(X) X(curl_, easy_init) X(curl_, easy_cleanup)
 *   static struct { EACH_FUNCTION(LIBRARY_MEMBER) } curl;
 *   library_load("libcurl.so.4", EACH_FUNCTION(LIBRARY_NAME), &curl, err) && curl.easy_init() */
#pragma once

#include "common/error.h"

#define LIBRARY_MEMBER(prefix, name) __typeof__(prefix##name) *(name);
#define LIBRARY_NAME(prefix, name) #prefix #name "\0"

/* Fills `functions` with one pointer for each of `names`, which end at an empty one. The library stays
 * loaded. Nobody may use `functions` meanwhile. */
MUST_CHECK bool library_load(const char *file, const char *names, void *functions, struct error *err);
