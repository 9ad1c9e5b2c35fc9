#include "agent/target/module.h"

#include <limits.h>
#include <sys/mman.h>

#include "agent/target/vdso.h"
#include "common/base/file.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/elf/debug_file.h"

/* An open file keeps its file system from being unmounted. */
#define IDLE_TIME_MAX (5 * FS_SECOND)

enum {
	IDLE_MODULES_MAX = 128,
	NAME_BYTES_MAX = 255
};

struct file_key {
	uint64_t device, inode; /* both 0 for the 64-bit vDSO */
};

struct fs_modules {
	const struct fs_strings *debug_dirs;
	enum fs_detail detail;
	struct fs_source_needs needs;
	bool finds_dwarf;
	/*
	 * To a reference, from a file_key: an open file's inode cannot be reused. Or from the very bytes of a
	 * 32-bit vDSO, so that a process which overwrites its own misleads nobody else.
	 */
	struct fs_map by_file;
};

struct fs_error *fs_modules_new(const struct fs_strings *debug_dirs, struct fs_modules **ret)
{
	FS_NEED(*ret = calloc(1, sizeof **ret));
	(*ret)->debug_dirs = debug_dirs;
	return NULL;
}

void fs_modules_set_detail(struct fs_modules *modules, enum fs_detail detail)
{
	modules->detail = detail;
}

void fs_modules_set_needs(struct fs_modules *modules, struct fs_source_needs needs)
{
	modules->needs = needs;
}

void fs_modules_find_dwarf(struct fs_modules *modules)
{
	modules->finds_dwarf = true;
}

static void forget(struct fs_modules *modules, struct fs_module **entry)
{
	fs_module_unref(*entry);
	fs_map_remove(&modules->by_file, entry);
}

void fs_modules_free(struct fs_modules *modules)
{
	if (!modules)
		return;
	FS_MAP_EACH(struct fs_module *, entry, &modules->by_file)
		forget(modules, entry);
	free(modules);
}

void fs_modules_sweep(struct fs_modules *modules, int64_t now)
{
	size_t idle = 0;
	FS_MAP_EACH(struct fs_module *, entry, &modules->by_file) {
		struct fs_module *module = *entry;
		module->idle_since = module->references > 1 ? 0 : module->idle_since ?: now;
		if (module->idle_since &&
		    (now - module->idle_since > IDLE_TIME_MAX || ++idle > IDLE_MODULES_MAX))
			forget(modules, entry);
	}
}

void fs_modules_empty_caches(struct fs_modules *modules)
{
	FS_MAP_EACH(struct fs_module *, entry, &modules->by_file)
		if ((*entry)->cache && fs_module_is_readable(*entry))
			(*entry)->free_cache(fs_take((*entry)->cache));
}

void fs_modules_shed(struct fs_modules *modules)
{
	fs_modules_empty_caches(modules);
	FS_MAP_EACH(struct fs_module *, entry, &modules->by_file) {
		if ((*entry)->references == 1)
			forget(modules, entry);
		else if (fs_module_is_readable(*entry))
			fs_symbols_free(fs_take((*entry)->symbols));
	}
}

/* On overlayfs and btrfs, stat and the list of mappings give one file different numbers. */
static bool maps_as(int fd, const struct fs_proc_mapping *wanted)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED)
		return false;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	bool listed = !fs_failed(fs_file_read(AT_FDCWD, "/proc/self/maps", 16 * FS_MIB, &text));
	munmap(page, 1);
	struct fs_proc_mapping own;
	for (char *rest = (char *)text.data; listed && fs_proc_next_mapping(&rest, &own);)
		if (own.start <= (uintptr_t)page && (uintptr_t)page < own.end)
			return own.device == wanted->device && own.inode == wanted->inode;
	return false;
}

/* Passes `fd` on if it is the mapped file; else closes it and gives -1. */
static int verified(int fd, const struct fs_proc_mapping *mapping)
{
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0 &&
	    ((status.st_dev == mapping->device && status.st_ino == mapping->inode) || maps_as(fd, mapping)))
		return fd;
	fs_cleanup_fd(&fd);
	return -1;
}

static int open_root(const struct fs_file_source *source)
{
	int root = source->root < 0 ? -1 : fcntl(source->root, F_DUPFD_CLOEXEC, 0);
	const pid_t pids[] = { source->pid, source->relative };
	char path[FS_PROC_PATH_MAX];
	for (size_t i = 0; i < FS_COUNT(pids) && root < 0; i++)
		root = open(fs_proc_path(path, pids[i], "root"), O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root;
}

static int open_mapped(const struct fs_proc_mapping *mapping, const struct fs_file_source *source, int root)
{
	char path[FS_PROC_PATH_MAX];
	snprintf(path, sizeof path, "/proc/self/fd/%d", source->fd);
	int fd = source->fd < 0 ? -1 : verified(fs_open_regular(AT_FDCWD, path), mapping);
	if (fd < 0)
		fd = verified(fs_open_regular(AT_FDCWD, fs_proc_mapped_file(path, source->pid, mapping)),
			      mapping);
	if (fd < 0 && root >= 0)
		fd = verified(fs_open_regular(root, mapping->path), mapping);
	if (fd < 0)
		fd = verified(fs_open_regular(AT_FDCWD, mapping->path), mapping);
	/* map_files needs CAP_SYS_ADMIN; without it this still reaches a deleted executable. */
	if (fd < 0)
		fd = verified(fs_open_regular(AT_FDCWD, fs_proc_path(path, source->pid, "exe")), mapping);
	return fd;
}

int fs_mapped_file_open(const struct fs_proc_mapping *mapping, const struct fs_file_source *source)
{
	FS_AUTO(fd) int root = open_root(source);
	return open_mapped(mapping, source, root);
}

static const char *debug_dir(const struct fs_modules *modules, size_t index)
{
	return index < 2 ? FS_SYSTEM_DEBUG_DIR : modules->debug_dirs->items[index - 2];
}

const struct fs_elf *fs_module_dwarf_file(const struct fs_module *module)
{
	return module->debug && !module->elf->parts[FS_ELF_DEBUG_INFO].size ? module->debug : module->elf;
}

/* /proc spells the paths of a chrooted process from our root, and perf's records from its own. */
static const char *path_within(int root, const char *path)
{
	char link[FS_PROC_PATH_MAX], prefix[PATH_MAX];
	snprintf(link, sizeof link, "/proc/self/fd/%d", root);
	ssize_t length = root < 0 ? 0 : readlink(link, prefix, sizeof prefix);
	return length > 1 && strncmp(path, prefix, (size_t)length) == 0 && path[length] == '/' ? path + length
											       : path;
}

static bool is_at(const struct fs_elf *elf, int root, const char *path)
{
	FS_AUTO(fd) int fd = fs_open_regular(root, path);
	struct stat status;
	return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == elf->status.st_dev &&
	       status.st_ino == elf->status.st_ino;
}

/* Now, and not on first use, as the process's root may be gone by then. */
static void find_debug_files(const struct fs_modules *modules, struct fs_module *module, const char *path,
			     int root)
{
	const struct fs_elf_range *parts = module->elf->parts;
	bool wants_source = module->detail == FS_DETAIL_SOURCE || modules->finds_dwarf;
	bool lacks_something = (module->detail != FS_DETAIL_NONE && !parts[FS_ELF_SYMTAB].size) ||
			       (wants_source && !parts[FS_ELF_DEBUG_INFO].size);
	/* The process's own directory, the host's, and then the operator's. */
	size_t first = root < 0, count = 2 + modules->debug_dirs->count;
	/* What lies beside a container's file is looked up only within its root, where no link leads out. */
	const char *inner = path_within(root, path);
	bool is_inside = root >= 0 && lacks_something && (inner != path || is_at(module->elf, root, path));
	for (size_t i = first; i < count && lacks_something && !module->debug; i++)
		module->debug = fs_debug_file_find(module->elf, i ? AT_FDCWD : root, inner,
						   i == 0 || (i == 1 && !is_inside), debug_dir(modules, i));
	for (size_t i = first; i < count && wants_source && !module->shared_debug; i++)
		module->shared_debug = fs_debug_file_find_shared(fs_module_dwarf_file(module),
								 i ? AT_FDCWD : root, debug_dir(modules, i));
}

static void keep_if_allowed(struct fs_module *module)
{
	size_t count = 1 + !!module->debug + !!module->shared_debug;
	module->ration.owner = module->elf->status.st_uid;
	if (fs_ration_claim(&module->ration, FS_OPEN_FILES, count))
		return;
	fs_elf_close(fs_take(module->shared_debug));
	fs_elf_close(fs_take(module->debug));
	fs_elf_close(fs_take(module->elf));
}

static struct fs_error *open_module(const struct fs_modules *modules, const struct fs_proc_mapping *mapping,
				    const struct fs_file_source *source, const struct fs_region *vdso,
				    struct fs_module **ret)
{
	FS_AUTO(module) struct fs_module *module = calloc(1, sizeof *module);
	FS_NEED(fs_module_ref(module));
	module->detail = modules->detail;
	module->needs = modules->needs;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *name = fs_text_clean(&arena, fs_path_name(mapping->path), NAME_BYTES_MAX);
	FS_NEED(name && (module->name = strdup(name)));

	FS_AUTO(fd) int root = open_root(source);
	int fd = mapping->inode ? open_mapped(mapping, source, root) : fs_vdso_open(vdso);
	if (fd >= 0 && !fs_failed(fs_elf_open(fd, &module->elf))) {
		find_debug_files(modules, module, source->found_at ?: mapping->path, root);
		keep_if_allowed(module);
	}
	*ret = fs_take(module);
	return NULL;
}

struct fs_error *fs_modules_get(struct fs_modules *modules, const struct fs_proc_mapping *mapping,
				const struct fs_file_source *source, struct fs_module **ret)
{
	*ret = NULL;
	if (!mapping->inode && !fs_equal(mapping->path, "[vdso]"))
		return NULL;
	struct file_key file = { mapping->device, mapping->inode };
	struct fs_region key = { .data = (const uint8_t *)&file, .size = sizeof file }, vdso = { 0 };
	FS_AUTO(buffer) struct fs_buffer image = { 0 };
	if (!mapping->inode && mapping->start > UINT32_MAX && !source->is_foreign)
		vdso = fs_vdso_own();
	else if (!mapping->inode && fs_vdso_read(mapping, source, &image))
		key = vdso = (struct fs_region){ .data = image.data, .size = image.size };
	else if (!mapping->inode)
		return open_module(modules, mapping, source, &vdso, ret);
	struct fs_module **entry = fs_map_get(&modules->by_file, key.data, key.size);
	if (entry && fs_module_is_readable(*entry)) {
		*ret = fs_module_ref(*entry);
		return NULL;
	}
	if (entry)
		forget(modules, entry);

	FS_AUTO(module) struct fs_module *module = NULL;
	FS_TRY(open_module(modules, mapping, source, &vdso, &module));
	if (module->elf) { /* else the next process that maps it may offer a better way there */
		FS_NEED(entry = fs_map_put(&modules->by_file, key.data, key.size, sizeof(void *), NULL));
		*entry = fs_module_ref(module);
	}
	*ret = fs_take(module);
	return NULL;
}

struct fs_module *fs_module_ref(struct fs_module *module)
{
	if (module)
		module->references++;
	return module;
}

void fs_module_unref(struct fs_module *module)
{
	if (!module || --module->references)
		return;
	if (module->cache)
		module->free_cache(module->cache);
	if (module->inlines.has_table)
		close(module->inlines.table);
	fs_symbols_free(module->symbols);
	fs_source_close(module->source);
	fs_elf_close(module->shared_debug);
	fs_elf_close(module->debug);
	fs_elf_close(module->elf);
	fs_ration_release(&module->ration);
	free(module->name);
	free(module);
}

static struct fs_error *load_symbols(struct fs_module *module)
{
	const struct fs_elf *elf = module->detail == FS_DETAIL_NONE ? NULL : module->elf;
	/* A debug file that was opened for its DWARF alone must not change the names. */
	const struct fs_elf *debug = module->elf->parts[FS_ELF_SYMTAB].size ? NULL : module->debug;
	if (fs_ration_claim(&module->ration, FS_SYMBOL_BYTES, fs_symbols_estimate(elf, debug))) {
		FS_TRY(fs_symbols_load(elf, debug, &module->symbols));
		if (fs_ration_claim(&module->ration, FS_SYMBOL_BYTES, fs_symbols_size(module->symbols)))
			return NULL;
		fs_symbols_free(fs_take(module->symbols));
	}
	return fs_symbols_load(NULL, NULL, &module->symbols);
}

struct fs_error *fs_module_symbols(struct fs_module *module, const struct fs_symbols **ret)
{
	FS_TRY(module->symbols ? NULL : load_symbols(module));
	*ret = module->symbols;
	return NULL;
}

/* Leaves *ret alone if the module's DWARF is not to be read. */
static struct fs_error *get_source(struct fs_module *module, struct fs_source **ret)
{
	if (module->detail != FS_DETAIL_SOURCE || !fs_module_is_readable(module))
		return NULL;
	if (!module->source)
		FS_TRY(fs_source_open(fs_module_dwarf_file(module), module->shared_debug, module->needs,
				      &module->source));
	*ret = module->source;
	return NULL;
}

struct fs_error *fs_module_source(struct fs_module *module, uint64_t address, struct fs_source_chain *ret)
{
	struct fs_source *source = NULL;
	*ret = (struct fs_source_chain){ 0 };
	FS_TRY(get_source(module, &source));
	return source ? fs_source_find(source, address, ret) : NULL;
}

struct fs_error *fs_module_function(struct fs_module *module, uint64_t address,
				    struct fs_source_function *ret)
{
	struct fs_source *source = NULL;
	*ret = (struct fs_source_function){ 0 };
	FS_TRY(get_source(module, &source));
	return source ? fs_source_function(source, address, ret) : NULL;
}

struct fs_error *fs_module_scope(struct fs_module *module, uint64_t address, struct fs_scope *ret)
{
	struct fs_source *source = NULL;
	*ret = (struct fs_scope){ 0 };
	FS_TRY(get_source(module, &source));
	return source ? fs_source_scope(source, address, ret) : NULL;
}

bool fs_module_is_readable(struct fs_module *module)
{
	if (module->shared_debug && fs_elf_has_changed(module->shared_debug)) {
		fs_source_close(fs_take(module->source));
		fs_elf_close(fs_take(module->shared_debug));
	}
	if (module->debug && fs_elf_has_changed(module->debug)) {
		fs_source_close(fs_take(module->source));
		fs_symbols_free(fs_take(module->symbols));
		fs_elf_close(fs_take(module->debug));
	}
	return module->elf && !fs_elf_has_changed(module->elf);
}
