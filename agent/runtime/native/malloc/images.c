/* The loaded files, from their program headers in the process, and the names of their variables. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"
#include "agent/target/core_headers.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/elf/demangle.h"

/* What an object's address has room for. */
#define ADDRESS_END (UINT64_C(1) << 48)

enum {
	/* From a file's first mapping to that of its code. */
	MAPPINGS_BACK_MAX = 8
};

bool fs_malloc_is_anonymous(const struct fs_proc_mapping *mapping)
{
	const char *path = mapping->path;
	return mapping->end <= ADDRESS_END &&
	       (!*path || fs_equal(path, "[heap]") || fs_starts_with(path, "[anon:") ||
		fs_starts_with(path, "/anon_hugepage"));
}

static void take_segment(struct fs_malloc_image *image, const Elf64_Phdr *segment)
{
	uint64_t start = image->bias + segment->p_vaddr, end = start + segment->p_memsz;
	if (start > end || end > ADDRESS_END || segment->p_filesz > segment->p_memsz)
		return;
	image->end = FS_MAX(image->end, end);
	image->filled_end = FS_MAX(image->filled_end, start + segment->p_filesz);
	if (segment->p_flags & PF_W)
		image->data = (struct fs_span){ image->data.start ?: start, end };
}

/* False unless an ELF file begins at `base` whose code lies at `code`. */
static bool read_image(const struct fs_malloc *reader, uint64_t base, const struct fs_mapping *code,
		       struct fs_malloc_image *ret)
{
	uint8_t page[FS_PAGE];
	struct fs_memory head = { .stack = { 0, page, sizeof page } };
	struct fs_elf_header header;
	Elf64_Phdr segment;
	bool has_bias = false, has_code = false;
	if (!fs_memory_read(&reader->subject->memory, base, page, sizeof page) ||
	    !fs_elf_header_read(&head, 0, &header))
		return false;
	*ret = (struct fs_malloc_image){ .start = base, .module = code->module };
	for (size_t i = 0; i < header.segment_count && fs_elf_segment_read(&head, 0, &header, i, &segment);
	     i++) {
		if (segment.p_type == PT_TLS)
			ret->tls_size = (uint32_t)fs_align_up(segment.p_memsz, segment.p_align ?: 1);
		if (segment.p_type != PT_LOAD)
			continue;
		uint64_t first_page = segment.p_vaddr & -FS_PAGE;
		ret->bias = has_bias ? ret->bias : base - first_page;
		has_bias = true;
		has_code |= segment.p_flags & PF_X && code->start - ret->bias - first_page < segment.p_memsz;
		take_segment(ret, &segment);
	}
	return has_code && ret->end > code->start;
}

/* Several mappings of a small file may begin with its first page. */
static struct fs_error *add_image(struct fs_malloc *reader, const struct fs_mapping *code)
{
	const struct fs_proc_mapping *own = fs_malloc_mapping_at(reader, code->start);
	if (!code->module || (!code->module->elf && reader->subject->proc >= 0) || !own ||
	    *own->path != '/' || fs_malloc_image_at(reader, code->start))
		return NULL;
	for (ptrdiff_t back = 0; back <= FS_MIN(own - reader->mappings->items, MAPPINGS_BACK_MAX); back++) {
		const struct fs_proc_mapping *first = own - back;
		struct fs_malloc_image image;
		if (first->offset || !fs_equal(first->path, own->path) ||
		    !read_image(reader, first->start, code, &image))
			continue;
		FS_NEED(fs_array_push(&reader->images, image) &&
			fs_spans_add(&reader->constants, image.start, image.filled_end));
		break;
	}
	return NULL;
}

struct fs_error *fs_malloc_list_images(struct fs_malloc *reader)
{
	const struct fs_space *space = reader->subject->space;
	uint64_t key = 0;
	reader->mappings = space->list(space->context, FS_NEVER);
	reader->images.count = reader->anonymous.all.count = reader->constants.all.count = 0;
	FS_ARRAY_EACH(mapping, reader->mappings) {
		key = fs_target_mix(key, mapping);
		FS_NEED(!fs_malloc_is_anonymous(mapping) ||
			fs_spans_add(&reader->anonymous, mapping->start, mapping->end));
	}
	FS_ARRAY_EACH(code, &reader->subject->target->mappings)
		FS_TRY(add_image(reader, code));
	fs_spans_seal(&reader->anonymous);
	fs_spans_seal(&reader->constants);
	if (key != reader->images_key) {
		fs_map_fini(&reader->vtables);
		memset(reader->recent_vtables, 0, sizeof reader->recent_vtables);
	}
	reader->images_key = key;
	return NULL;
}

const struct fs_malloc_image *fs_malloc_image_at(const struct fs_malloc *reader, uint64_t address)
{
	size_t count = fs_array_count_up_to(&reader->images, address);
	return count && address < reader->images.items[count - 1].end ? &reader->images.items[count - 1]
								      : NULL;
}

static bool put_variable(struct fs_module *module, uint64_t address, bool is_thread_local,
			 struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	uint64_t offset = 0;
	if (!fs_module_is_readable(module))
		return false;
	if (!fs_symbol_variable(module->elf, address, is_thread_local, &symbol, &offset) &&
	    !(module->debug && fs_symbol_variable(module->debug, address, is_thread_local, &symbol, &offset)))
		return false;
	fs_demangle((char *)symbol.data, out);
	if (offset)
		fs_buffer_printf(out, "+0x%" PRIx64, offset);
	return true;
}

bool fs_malloc_put_global(const struct fs_malloc_image *image, uint64_t address, struct fs_buffer *out)
{
	if (put_variable(image->module, address - image->bias, false, out))
		return true;
	fs_buffer_printf(out, "%s+0x%" PRIx64, image->module->name, address - image->bias);
	return false;
}

/* The program's variables end at the thread pointer. */
bool fs_malloc_put_thread_local(const struct fs_malloc *reader, uint64_t distance, struct fs_buffer *out)
{
	FS_ARRAY_EACH(image, &reader->images)
		if (image->module == reader->subject->target->executable && distance - 1 < image->tls_size)
			return put_variable(image->module, image->tls_size - distance, true, out);
	return false;
}
