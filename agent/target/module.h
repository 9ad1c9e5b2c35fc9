/*
 * The files that processes run code from. A module is opened once, shared by all who map it, and held open,
 * so it keeps its names when it is deleted or replaced. Not thread-safe.
 */
#pragma once

#include "agent/target/memory.h"
#include "agent/target/ration.h"
#include "common/base/options.h"
#include "common/base/procfs.h"
#include "common/elf/source.h"
#include "common/elf/symbols.h"

/* How much is read of a file to name its code. Stacks are unwound alike at each level. */
enum fs_detail {
	FS_DETAIL_SOURCE, /* symbols; and DWARF, from which fs_thread_encode takes inlined frames and lines */
	FS_DETAIL_SYMBOLS, /* no DWARF */
	FS_DETAIL_NONE,	   /* no symbols or debug files either: frames have addresses and no names */
};

/* See agent/symbols/inlining.h. */
struct fs_module_inlines {
	int64_t credit, price; /* CPU time */
	uint64_t last_sample;
	bool has_table;
	int table; /* as in common/elf/source_table.h; closed with the module */
};

/* Read-only outside module.c, but for `inlines`, `omits_rules` and `cache`. */
struct fs_module {
	char *name;			     /* the file's name as clean text, or "[vdso]" */
	struct fs_elf *elf;		     /* NULL if the file could not be kept open or is not ELF */
	struct fs_elf *debug, *shared_debug; /* each NULL if there is none; see debug_file.h */
	struct fs_source *source;
	struct fs_symbols *symbols;
	enum fs_detail detail;
	struct fs_source_needs needs;
	struct fs_ration ration;
	unsigned references;
	int64_t idle_since;
	struct fs_module_inlines inlines;
	/* A plug-in's `detect` may set it: its compiler can leave out unwind information, so derive that. */
	bool omits_rules;

	/* What a higher layer derives from the file; freed with the module. */
	void *cache;
	void (*free_cache)(void *cache);
};

/* The ways to a mapped file. They are tried in turn, and a file counts only if it is the mapped inode. */
struct fs_file_source {
	int fd;		/* the file, opened earlier; borrowed; -1 if none */
	int root;	/* the process's root directory; borrowed; -1 to find it through the PIDs */
	pid_t pid;	/* the process; 0 if it has ended */
	pid_t relative; /* one that probably shares its root, such as its parent; 0 if none */
	/* Where the vDSO of a 32-bit process is read, during the call; NULL to read it through the PID. */
	const struct fs_memory *memory;
	bool is_foreign; /* it may have run on another kernel, so its vDSO is always read from `memory` */
	const char *found_at; /* the path of `fd`, if not the mapping's: its debug file may be beside it */
};

/* A descriptor for the file behind `mapping`, or -1. */
int fs_mapped_file_open(const struct fs_proc_mapping *mapping, const struct fs_file_source *source);

struct fs_modules;

/* Borrows `debug_dirs`, which are searched for debug files after /usr/lib/debug. */
FS_MUST_CHECK struct fs_error *fs_modules_new(const struct fs_strings *debug_dirs, struct fs_modules **ret);
/* Modules that are still referred to live on. Accepts NULL. */
void fs_modules_free(struct fs_modules *modules);
FS_DEFINE_CLEANUP(modules, fs_modules_free)
/* For the modules that are opened from now on, so call it first. The default is FS_DETAIL_SOURCE. */
void fs_modules_set_detail(struct fs_modules *modules, enum fs_detail detail);
/* Likewise. */
void fs_modules_set_needs(struct fs_modules *modules, struct fs_source_needs needs);
/* Likewise: the files that hold DWARF are opened at FS_DETAIL_SYMBOLS too, for another process to read. */
void fs_modules_find_dwarf(struct fs_modules *modules);
/* Closes the modules that nothing has mapped for a while, so that deleted files give their space back. */
void fs_modules_sweep(struct fs_modules *modules, int64_t now);
/* Frees the rules and names of addresses, where they can be read again. Not during a walk. */
void fs_modules_empty_caches(struct fs_modules *modules);
/* Closes all that nothing maps, and frees what can be read again of the others. Not during a walk. */
void fs_modules_shed(struct fs_modules *modules);

/* A new reference to the module behind `mapping`; *ret is NULL if that is anonymous memory. */
FS_MUST_CHECK struct fs_error *fs_modules_get(struct fs_modules *modules,
					      const struct fs_proc_mapping *mapping,
					      const struct fs_file_source *source, struct fs_module **ret);
struct fs_module *fs_module_ref(struct fs_module *module); /* accepts NULL */
void fs_module_unref(struct fs_module *module);		   /* accepts NULL */
FS_DEFINE_CLEANUP(module, fs_module_unref)

/* Its own file or its debug file. The module must have an `elf`. */
const struct fs_elf *fs_module_dwarf_file(const struct fs_module *module);
/* Lends the symbols, which load on first use. The module must have an `elf`. */
FS_MUST_CHECK struct fs_error *fs_module_symbols(struct fs_module *module, const struct fs_symbols **ret);
/* As fs_source_find; the DWARF loads on first use. The chain lasts until the next call on the module. */
FS_MUST_CHECK struct fs_error *fs_module_source(struct fs_module *module, uint64_t address,
						struct fs_source_chain *ret);
/* Likewise, as fs_source_function. */
FS_MUST_CHECK struct fs_error *fs_module_function(struct fs_module *module, uint64_t address,
						  struct fs_source_function *ret);
/* Likewise, as fs_source_scope. */
FS_MUST_CHECK struct fs_error *fs_module_scope(struct fs_module *module, uint64_t address,
					       struct fs_scope *ret);
/* Whether the module has an `elf` from which more may be read: one that was not overwritten in place. */
bool fs_module_is_readable(struct fs_module *module);
