#include "agent/symbols/kallsyms.h"

#include "common/base/array.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/text.h"

enum {
	PAGE = 4096,
	SYMBOLS_MAX = 1 << 20,
	FUNCTION_BYTES_MAX = 256 * FS_KIB,
	WRITE_SIZE = 32 * FS_KIB,
};

struct symbol {
	uint64_t address;
	uint32_t name_at;
	uint32_t owner : 28; /* a hash of its module's name; 0 for the kernel's own */
	uint32_t underscores : 3, is_passing : 1;
};

struct fs_kallsyms {
	FS_ARRAY(struct symbol) sorted;
	int names;
	size_t names_size;
};

/* "ffffffffc0a01230 t ext4_read_folio\t[ext4]" */
static struct fs_error *add_line(struct fs_kallsyms *symbols, char *line, struct fs_buffer *names)
{
	char *rest = NULL;
	uint64_t address = strtoull(line, &rest, 16);
	if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
		return NULL;
	char *name = fs_text_trim(rest + 3), *module = strchr(name, '\t');
	/* The padding before a function. These are half of all. */
	if (fs_starts_with(name, "__pfx_") || symbols->sorted.count == SYMBOLS_MAX)
		return NULL;
	struct symbol symbol = { address, (uint32_t)(symbols->names_size + names->size),
				 .underscores = FS_MIN(strspn(name, "_"), 7) & 7 };
	if (module) {
		*module++ = ' ';
		struct fs_hash hash = fs_hash_bytes(module, strlen(module));
		symbol.owner = (fs_hash_short(&hash) | 1) & 0xfffffff;
		symbol.is_passing = fs_equal(module, "[bpf]") || fs_starts_with(module, "[__builtin__");
	}
	fs_buffer_append(names, name, strlen(name) + 1);
	FS_NEED(!names->failed && fs_array_push(&symbols->sorted, symbol));
	return NULL;
}

static struct fs_error *write_names(struct fs_kallsyms *symbols, struct fs_buffer *names)
{
	FS_TRY(fs_write_all(symbols->names, names->data, names->size));
	symbols->names_size += names->size;
	fs_buffer_truncate(names, 0);
	return NULL;
}

/* Among aliases the plainest sorts last, which is where a search lands. */
static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;
	return FS_COMPARE(left->address, right->address) ?: FS_COMPARE(right->underscores, left->underscores) ?:
		FS_COMPARE(right->name_at, left->name_at);
}

struct fs_error *fs_kallsyms_load(FILE *text, int scratch, struct fs_kallsyms **ret)
{
	FS_AUTO(fd) int owned = scratch;
	FS_AUTO(kallsyms) struct fs_kallsyms *symbols = calloc(1, sizeof *symbols);
	FS_NEED(symbols);
	symbols->names = fs_take_fd(&owned);
	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	for (char line[2 * FS_KERNEL_NAME_MAX]; fgets(line, sizeof line, text);) {
		FS_TRY(add_line(symbols, line, &names));
		if (names.size >= WRITE_SIZE)
			FS_TRY(write_names(symbols, &names));
	}
	FS_TRY(write_names(symbols, &names));
	if (!symbols->sorted.count)
		return fs_error_remedy(
			fs_error_new(FS_DENIED, "the kernel hides its addresses"),
			"give the agent CAP_SYSLOG, and set kernel.kptr_restrict to at most 1");
	fs_array_sort(&symbols->sorted, compare_symbols);
	*ret = fs_take(symbols);
	return NULL;
}

void fs_kallsyms_free(struct fs_kallsyms *symbols)
{
	if (!symbols)
		return;
	fs_array_fini(&symbols->sorted);
	fs_cleanup_fd(&symbols->names);
	free(symbols);
}

bool fs_kallsyms_find(const struct fs_kallsyms *symbols, uint64_t address, struct fs_kernel_symbol *ret)
{
	size_t count = fs_array_count_up_to(&symbols->sorted, address);
	if (!count)
		return false;
	/* No sizes are listed. Beyond the page of a module's last function, the code may be anyone's. */
	const struct symbol *symbol = &symbols->sorted.items[count - 1];
	bool is_last = count == symbols->sorted.count || symbol[1].owner != symbol->owner ||
		       symbol[1].address - symbol->address > FUNCTION_BYTES_MAX;
	*ret = (struct fs_kernel_symbol){ symbol->address, symbol->owner, symbol->name_at };
	return !symbol->is_passing && (!is_last || address / PAGE == symbol->address / PAGE);
}

void fs_kallsyms_name(const struct fs_kallsyms *symbols, const struct fs_kernel_symbol *symbol,
		      char out[static FS_KERNEL_NAME_MAX])
{
	ssize_t count = pread(symbols->names, out, FS_KERNEL_NAME_MAX - 1, symbol->name_at);
	out[FS_MAX(count, 0)] = '\0';
}
