/* How an ELF executable gets its code. */
#pragma once

enum linkage {
	LINKAGE_DYNAMIC, /* a loader runs first; also when in doubt */
	LINKAGE_STATIC,
	LINKAGE_LOADER, /* a shared object that runs by itself, as ld.so does */
};

enum linkage linkage_of(int fd);
