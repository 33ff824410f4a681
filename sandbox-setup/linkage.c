#include "sandbox-setup/linkage.h"

#include "common/slice.h"

#include <link.h>

enum { MAX_DYNAMIC_ENTRIES = 128 };

/* Only this flag tells a static, position-independent program from a shared object. */
static bool is_marked_as_program(int fd, const ElfW(Phdr) * dynamic)
{
	ElfW(Dyn) entries[MAX_DYNAMIC_ENTRIES];
	ssize_t len =
		pread(fd, entries, size_min(dynamic->p_filesz, sizeof entries), (off_t)dynamic->p_offset);
	for (ssize_t i = 0; i < len / (ssize_t)sizeof *entries; i++)
		if (entries[i].d_tag == DT_FLAGS_1)
			return entries[i].d_un.d_val & DF_1_PIE;
	return false;
}

enum linkage linkage_of(int fd)
{
	ElfW(Ehdr) header;
	if (pread(fd, &header, sizeof header, 0) != sizeof header ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
		return LINKAGE_DYNAMIC;
	bool is_program = header.e_type == ET_EXEC;
	for (size_t i = 0; i < header.e_phnum; i++) {
		ElfW(Phdr) segment;
		off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
		if (pread(fd, &segment, sizeof segment, offset) != sizeof segment ||
		    segment.p_type == PT_INTERP)
			return LINKAGE_DYNAMIC;
		is_program |= segment.p_type == PT_DYNAMIC && is_marked_as_program(fd, &segment);
	}
	return is_program ? LINKAGE_STATIC : LINKAGE_LOADER;
}
