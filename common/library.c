#include "common/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *file, const char *names, void *functions, struct error *err)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return error_invalid(err, "cannot load %s", dlerror());
	for (char *member = functions; *names; names += strlen(names) + 1, member += sizeof(void *)) {
		void *function = dlsym(library, names);
		if (!function)
			return error_invalid(err, "%s has no function %s", file, names);
		memcpy(member, &function, sizeof function);
	}
	return true;
}
