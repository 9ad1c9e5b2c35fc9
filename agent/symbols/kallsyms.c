#include "agent/symbols/kallsyms.h"

#include "common/base/array.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/scratch.h"
#include "common/base/text.h"

enum {
	PAGE = 4096,
	SYMBOLS_MAX = 1 << 20,
	FUNCTION_BYTES_MAX = 256 * FS_KIB,
	BLOCK = 64,
	WRITE_SIZE = 32 * FS_KIB,
};

struct symbol {
	uint64_t address;
	uint32_t name_at;
	uint32_t owner : 28; /* a hash of its module's name; 0 for the kernel's own */
	uint32_t underscores : 3, is_passing : 1;
};

struct fs_kallsyms {
	int rows, names; /* the former holds the symbols, by address */
	size_t count;
	FS_ARRAY(uint64_t) blocks; /* the first address of each */
};

struct loader {
	struct fs_kallsyms *symbols;
	FS_ARRAY(struct symbol) pending;
	struct fs_buffer names; /* yet to be written */
	size_t names_size;
	uint64_t last_address; /* that was written */
};

static void fs_cleanup_loader(struct loader *loader)
{
	fs_array_fini(&loader->pending);
	fs_buffer_fini(&loader->names);
}

/* Among aliases the plainest sorts last, which is where a search lands. */
static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;
	return FS_COMPARE(left->address, right->address) ?: FS_COMPARE(right->underscores, left->underscores) ?:
		FS_COMPARE(right->name_at, left->name_at);
}

static struct fs_error *write_rows(struct loader *loader)
{
	struct fs_kallsyms *symbols = loader->symbols;
	fs_array_sort(&loader->pending, compare_symbols);
	FS_ARRAY_EACH(symbol, &loader->pending) {
		if (symbol->address < loader->last_address)
			return fs_error_new(FS_MALFORMED, "the kernel's symbols are out of order");
		loader->last_address = symbol->address;
		FS_NEED(symbols->count++ % BLOCK || fs_array_push(&symbols->blocks, symbol->address));
	}
	size_t size = loader->pending.count * sizeof(struct symbol);
	loader->pending.count = 0;
	return fs_write_all(symbols->rows, loader->pending.items, size);
}

static struct fs_error *write_names(struct loader *loader)
{
	FS_TRY(fs_write_all(loader->symbols->names, loader->names.data, loader->names.size));
	loader->names_size += loader->names.size;
	fs_buffer_truncate(&loader->names, 0);
	return NULL;
}

/* "ffffffffc0a01230 t ext4_read_folio\t[ext4]" */
static struct fs_error *add_line(struct loader *loader, char *line)
{
	struct fs_buffer *names = &loader->names;
	char *rest = NULL;
	uint64_t address = strtoull(line, &rest, 16);
	if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
		return NULL;
	char *name = fs_text_trim(rest + 3), *module = strchr(name, '\t');
	/* The padding before a function. These are half of all. */
	if (fs_starts_with(name, "__pfx_") || loader->pending.count == SYMBOLS_MAX)
		return NULL;
	struct symbol symbol = { address, (uint32_t)(loader->names_size + names->size),
				 .underscores = FS_MIN(strspn(name, "_"), 7) & 7 };
	if (module) {
		*module++ = ' ';
		struct fs_hash hash = fs_hash_bytes(module, strlen(module));
		symbol.owner = (fs_hash_short(&hash) | 1) & 0xfffffff;
		symbol.is_passing = fs_equal(module, "[bpf]") || fs_starts_with(module, "[__builtin__");
	}
	/* The kernel's own come in order, and lie below those of modules, which are sorted at the end. */
	size_t pending = loader->pending.count;
	if (!module && pending * sizeof symbol >= WRITE_SIZE &&
	    address > loader->pending.items[pending - 1].address)
		FS_TRY(write_rows(loader));
	fs_buffer_append(names, name, strlen(name) + 1);
	FS_NEED(!names->failed && fs_array_push(&loader->pending, symbol));
	return names->size >= WRITE_SIZE ? write_names(loader) : NULL;
}

struct fs_error *fs_kallsyms_load(FILE *text, const char *scratch_dir, struct fs_kallsyms **ret)
{
	FS_AUTO(kallsyms) struct fs_kallsyms *symbols = malloc(sizeof *symbols);
	FS_NEED(symbols);
	*symbols = (struct fs_kallsyms){ .rows = -1, .names = -1 };
	FS_TRY(fs_scratch_open(scratch_dir, &symbols->rows));
	FS_TRY(fs_scratch_open(scratch_dir, &symbols->names));
	FS_AUTO(loader) struct loader loader = { .symbols = symbols };
	for (char line[2 * FS_KERNEL_NAME_MAX]; fgets(line, sizeof line, text);)
		FS_TRY(add_line(&loader, line));
	FS_TRY(write_names(&loader));
	FS_TRY(write_rows(&loader));
	if (!symbols->count)
		return fs_error_remedy(
			fs_error_new(FS_DENIED, "the kernel hides its addresses"),
			"give the agent CAP_SYSLOG, and set kernel.kptr_restrict to at most 1");
	*ret = fs_take(symbols);
	return NULL;
}

void fs_kallsyms_free(struct fs_kallsyms *symbols)
{
	if (!symbols)
		return;
	fs_array_fini(&symbols->blocks);
	fs_cleanup_fd(&symbols->rows);
	fs_cleanup_fd(&symbols->names);
	free(symbols);
}

bool fs_kallsyms_find(const struct fs_kallsyms *symbols, uint64_t address, struct fs_kernel_symbol *ret)
{
	size_t blocks = fs_array_count_up_to(&symbols->blocks, address);
	if (!blocks)
		return false;
	struct symbol rows[BLOCK + 1];
	size_t first = (blocks - 1) * BLOCK, count = FS_MIN(symbols->count - first, FS_COUNT(rows));
	if (!fs_read_at(symbols->rows, rows, count * sizeof *rows, first * sizeof *rows))
		return false;
	const struct symbol *symbol = rows, *last = &rows[count - 1];
	while (symbol < last && symbol[1].address <= address)
		symbol++;
	/* No sizes are listed. Beyond the page of a module's last function, the code may be anyone's. */
	bool is_last = symbol == last || symbol[1].owner != symbol->owner ||
		       symbol[1].address - symbol->address > FUNCTION_BYTES_MAX;
	*ret = (struct fs_kernel_symbol){ symbol->address, symbol->name_at,
					  is_last ? symbol->address : symbol[1].address };
	return !symbol->is_passing && (!is_last || address / PAGE == symbol->address / PAGE);
}

void fs_kallsyms_name(const struct fs_kallsyms *symbols, const struct fs_kernel_symbol *symbol,
		      char out[static FS_KERNEL_NAME_MAX])
{
	ssize_t count = pread(symbols->names, out, FS_KERNEL_NAME_MAX - 1, symbol->name_at);
	out[FS_MAX(count, 0)] = '\0';
}
