#include <limits.h>

#include "agent/runtime/dotnet/internal.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* How far back in anonymous memory the start of an assembly is looked for. */
#define IMAGE_SIZE_MAX (64 * FS_MIB)

static struct image *images_in_files;

bool fs_dotnet_is_file(const struct fs_proc_mapping *mapping)
{
	return *mapping->path == '/' && !fs_starts_with(mapping->path, "/memfd:") &&
	       !fs_starts_with(mapping->path, "/dev/zero");
}

static struct image *new_image(int fd)
{
	struct image *image = calloc(1, sizeof *image);
	if (image)
		*image = (struct image){ .references = 1, .fd = fd };
	return image;
}

static void release_image(struct image *image)
{
	if (!image || --image->references)
		return;
	struct image **link = &images_in_files;
	while (*link && *link != image)
		link = &(*link)->next;
	if (*link)
		*link = image->next;
	fs_assembly_close(image->assembly);
	fs_cleanup_fd(&image->fd);
	free(image);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool read_file(const void *context, uint64_t offset, void *out, size_t size)
{
	const struct image *image = context;
	return fs_read_at(image->fd, out, size, offset);
}

/* Takes the image, and gives it back or NULL. */
static struct image *open_image(struct image *image, const struct fs_memory *bytes, uint64_t position,
				uint64_t floor)
{
	if (fs_assembly_locate(bytes, position, floor, image->fd < 0, &image->place) &&
	    !fs_failed(fs_assembly_open(bytes, &image->place, &image->assembly)))
		return image;
	release_image(image);
	return NULL;
}

static struct image *image_in_file(const struct fs_space *space, const struct fs_proc_mapping *mapping,
				   uint64_t offset)
{
	FS_AUTO(fd) int fd = space->open_mapped(space->context, mapping);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	struct image *image = images_in_files;
	while (image && !(is_same_file(&image->status, &status) && offset >= image->place.start &&
			  offset < image->place.end))
		image = image->next;
	if (image) {
		image->references++;
		return image;
	}
	if (!(image = new_image(fd)))
		return NULL;
	fd = -1;
	image->status = status;
	image->next = images_in_files;
	images_in_files = image;
	return open_image(image, &(struct fs_memory){ .read = read_file, .context = image }, offset, 0);
}

/* The runtime gives each section a mapping of its own, and reserves the gaps. */
static uint64_t lowest_address(const struct fs_space *space, const struct fs_proc_mapping *mapping,
			       uint64_t address)
{
	const struct fs_proc_mapping *first = space->list(space->context, 0)->items;
	if (*mapping->path == '/')
		return mapping->start - FS_MIN(mapping->start, mapping->offset);
	while (mapping > first && mapping[-1].end == mapping->start && !*mapping[-1].path)
		mapping--;
	return FS_MAX(mapping->start, address - FS_MIN(address, IMAGE_SIZE_MAX));
}

static struct image *image_in_memory(const struct fs_space *space, const struct fs_proc_mapping *mapping,
				     uint64_t address)
{
	struct image *image = new_image(-1);
	return image ? open_image(image, &space->memory, address, lowest_address(space, mapping, address))
		     : NULL;
}

/* A file that was overwritten in place no longer says what the process runs. */
static struct loaded *if_unchanged(struct loaded *loaded)
{
	const struct image *image = loaded->image;
	struct stat status;
	return image && (image->fd < 0 ||
			 (fstat(image->fd, &status) == 0 && is_same_file(&status, &image->status)))
		       ? loaded
		       : NULL;
}

static struct loaded *load(struct dotnet *process, const struct fs_proc_mapping *mapping, uint64_t address,
			   bool is_lasting)
{
	struct loaded *loaded;
	bool is_file = fs_dotnet_is_file(mapping);
	if (!FS_ARENA_NEW(&process->arena, loaded, 1) ||
	    !(loaded->path = fs_arena_strdup(&process->arena, is_file ? mapping->path : "")) ||
	    !fs_array_push(&process->assemblies, loaded))
		return NULL;
	loaded->bias = is_file ? mapping->start - mapping->offset : 0;
	loaded->image = is_file ? image_in_file(process->space, mapping, address - loaded->bias)
				: image_in_memory(process->space, mapping, address);
	/* A failure is remembered too, but only for this address. */
	loaded->is_lasting = is_lasting;
	loaded->found = fs_clock_boot();
	loaded->start = address;
	loaded->end = address + 1;
	if (!loaded->image)
		return NULL;
	const struct fs_assembly_place *place = &loaded->image->place;
	uint64_t first = mapping->start - loaded->bias, last = mapping->end - loaded->bias;
	loaded->start = FS_MAX(first, place->start) + loaded->bias;
	loaded->end = FS_MIN(last, place->end) + loaded->bias;
	return loaded;
}

static struct loaded *find_known(const struct dotnet *process, uint64_t address, int64_t since)
{
	FS_ARRAY_EACH(entry, &process->assemblies) {
		struct loaded *loaded = *entry;
		if (address >= loaded->start && address < loaded->end &&
		    (loaded->is_lasting || loaded->found >= since || !process->space->runs))
			return loaded;
	}
	return NULL;
}

struct loaded *fs_dotnet_assembly_at(struct dotnet *process, uint64_t address, bool is_lasting, int64_t since)
{
	struct loaded *known = find_known(process, address, since);
	if (known)
		return if_unchanged(known);
	const struct fs_proc_mapping *mapping = fs_space_find(process->space, address, since);
	return mapping ? load(process, mapping, address, is_lasting) : NULL;
}

struct loaded *fs_dotnet_assembly_named(struct dotnet *process, const char *name, int64_t since)
{
	FS_ARRAY_EACH(entry, &process->assemblies)
		if ((*entry)->image && (*entry)->is_lasting &&
		    fs_equal(fs_assembly_file_name((*entry)->image->assembly), name))
			return if_unchanged(*entry);
	FS_ARRAY_EACH(mapping, process->space->list(process->space->context, since))
		if (!mapping->offset && fs_dotnet_is_file(mapping) &&
		    fs_equal(fs_path_name(mapping->path), name))
			return fs_dotnet_assembly_at(process, mapping->start, true, 0);
	return NULL;
}

/* Its metadata moves with each type that is added, so this is good for one name. */
static struct loaded *load_emitted(struct dotnet *process, const struct fs_type_record *type,
				   uint64_t metadata, uint32_t size)
{
	const struct fs_memory *memory = &process->space->memory;
	char name[NAME_MAX];
	struct loaded *loaded;
	fs_memory_text(memory, type->name_address, name, sizeof name);
	if (!FS_ARENA_NEW(&process->arena, loaded, 1) || !fs_array_push(&process->assemblies, loaded))
		return NULL;
	*loaded = (struct loaded){ .path = "", .sought_pdb = true, .image = new_image(-1) };
	if (loaded->image &&
	    fs_failed(fs_assembly_open_emitted(memory, metadata, size, name, &loaded->image->assembly)))
		release_image(fs_take(loaded->image));
	return loaded->image ? loaded : NULL;
}

struct loaded *fs_dotnet_assembly_of(struct dotnet *process, const struct fs_type_record *type, int64_t since)
{
	uint64_t metadata = 0;
	uint32_t size = 0;
	const struct fs_memory *memory = &process->space->memory;
	if (!find_known(process, type->name_address, since) &&
	    fs_emitted_metadata_find(memory, process->layout, type->module, &metadata, &size))
		return load_emitted(process, type, metadata, size);
	return fs_dotnet_assembly_at(process, type->name_address, !type->is_collectible, since);
}

int fs_dotnet_open_pdb(const struct fs_space *space, const char *neighbour, const char *name)
{
	char path[PATH_MAX];
	size_t length = strlen(name) - (fs_ends_with(name, ".dll") ? strlen(".dll") : 0);
	snprintf(path, sizeof path, "%.*s%.*s.pdb", (int)(fs_path_name(neighbour) - neighbour), neighbour,
		 (int)length, name);
	return *neighbour == '/' && !strchr(name, '/') ? space->open_path(space->context, path) : -1;
}

/* Beside the assembly's file, or the single-file program that holds it or has unpacked it. */
static int open_pdb(const struct dotnet *process, const struct loaded *loaded)
{
	if (*loaded->path && !loaded->image->place.start)
		return fs_dotnet_open_pdb(process->space, loaded->path, fs_path_name(loaded->path));
	const struct fs_proc_mapping *program = fs_space_find(process->space, process->runtime_code, 0);
	return program ? fs_dotnet_open_pdb(process->space, program->path,
					    fs_assembly_file_name(loaded->image->assembly))
		       : -1;
}

struct fs_pdb *fs_dotnet_pdb(const struct dotnet *process, struct loaded *loaded)
{
	if (loaded->sought_pdb)
		return loaded->pdb;
	loaded->sought_pdb = true;
	loaded->pdb = fs_pdb_open_embedded(loaded->image->assembly);
	int fd = loaded->pdb ? -1 : open_pdb(process, loaded);
	if (fd >= 0)
		loaded->pdb = fs_pdb_open(loaded->image->assembly, fd);
	return loaded->pdb;
}

void fs_dotnet_close_assemblies(struct dotnet *process)
{
	FS_ARRAY_EACH(entry, &process->assemblies) {
		fs_pdb_close((*entry)->pdb);
		release_image((*entry)->image);
	}
	fs_array_fini(&process->assemblies);
}
