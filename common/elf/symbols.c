#include "common/elf/symbols.h"

#include <elf.h>

#include "common/elf/mini_debug.h"
#include "common/elf/symbol_order.h"

enum {
	SYMBOLS_MAX = 4 << 20,
	CHUNK = 512,
	ALIASES_MAX = 16, /* identical-code folding can give one address thousands of names */
	NESTING_MAX = 32,
};

/* Reading stops here: two names that agree this far are shown as one. */
#define NAME_MAX_BYTES (4 * FS_MIB)
#define NAMES_SEARCHED_MAX (256 * FS_MIB)

/* In order of preference. */
enum source {
	EXPORTED,
	OWN,
	DEBUG,
	SOURCE_COUNT
};

struct table {
	const struct fs_elf *elf;
	enum fs_elf_part entries, names;
};

struct fs_symbols {
	struct table tables[SOURCE_COUNT];
	FS_ARRAY(struct fs_symbol) sorted;
	struct fs_elf *mini_debug;
};

static size_t entry_size(const struct fs_elf *elf)
{
	return elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static size_t entry_count(const struct fs_elf *elf, enum fs_elf_part part)
{
	return elf ? FS_MIN(elf->parts[part].size / entry_size(elf), SYMBOLS_MAX) : 0;
}

static Elf64_Sym decode(const struct fs_elf *elf, const uint8_t *bytes)
{
	Elf64_Sym wide;
	if (elf->is_64_bit)
		return *(Elf64_Sym *)memcpy(&wide, bytes, sizeof wide);
	Elf32_Sym narrow;
	memcpy(&narrow, bytes, sizeof narrow);
	return (Elf64_Sym){ narrow.st_name,  narrow.st_info,  narrow.st_other,
			    narrow.st_shndx, narrow.st_value, narrow.st_size };
}

static bool is_code(const Elf64_Sym *entry)
{
	/* Hand-written assembly often leaves the type out. */
	unsigned type = ELF64_ST_TYPE(entry->st_info);
	bool untyped = type == STT_NOTYPE && (entry->st_size || ELF64_ST_BIND(entry->st_info) != STB_LOCAL);
	return (type == STT_FUNC || type == STT_GNU_IFUNC || untyped) && entry->st_name && entry->st_value &&
	       entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS && entry->st_size < 1U << 29;
}

/* Goes through a table, reading a chunk at a time. Zeroed, with `table` set, it is at the start. */
struct scan {
	const struct table *table;
	size_t next;
	uint8_t chunk[CHUNK * sizeof(Elf64_Sym)];
};

static bool next_entry(struct scan *scan, Elf64_Sym *ret)
{
	const struct fs_elf *elf = scan->table->elf;
	if (!elf)
		return false;
	size_t size = entry_size(elf), total = entry_count(elf, scan->table->entries);
	if (scan->next == total || (scan->next % CHUNK == 0 &&
				    !fs_elf_read_part(elf, scan->table->entries, scan->next * size,
						      scan->chunk, FS_MIN(total - scan->next, CHUNK) * size)))
		return false;
	*ret = decode(elf, scan->chunk + scan->next++ % CHUNK * size);
	return true;
}

static struct fs_error *load_table(struct fs_symbols *symbols, enum source source)
{
	struct scan scan = { .table = &symbols->tables[source] };
	for (Elf64_Sym entry; next_entry(&scan, &entry);) {
		struct fs_symbol symbol = { entry.st_value, (uint32_t)entry.st_size, source,
					    ELF64_ST_BIND(entry.st_info) == STB_LOCAL, entry.st_name };
		FS_NEED(!is_code(&entry) || fs_array_push(&symbols->sorted, symbol));
	}
	return NULL;
}

struct fs_error *fs_symbols_load(const struct fs_elf *elf, const struct fs_elf *debug,
				 struct fs_symbols **ret)
{
	struct fs_symbols *symbols = calloc(1, sizeof *symbols);
	FS_NEED(symbols);
	symbols->tables[EXPORTED] = (struct table){ elf, FS_ELF_DYNSYM, FS_ELF_DYNSTR };
	symbols->tables[OWN] = (struct table){ elf, FS_ELF_SYMTAB, FS_ELF_STRTAB };
	if (elf && !elf->parts[FS_ELF_SYMTAB].size && !debug)
		debug = symbols->mini_debug = fs_mini_debug_open(elf);
	symbols->tables[DEBUG] = (struct table){ debug, FS_ELF_SYMTAB, FS_ELF_STRTAB };
	struct fs_error *error = NULL;
	for (enum source source = EXPORTED; source < SOURCE_COUNT && !error; source++)
		error = load_table(symbols, source);
	if (error) {
		fs_symbols_free(symbols);
		return error;
	}
	fs_symbols_sort(symbols->sorted.items, symbols->sorted.count);
	*ret = symbols;
	return NULL;
}

void fs_symbols_free(struct fs_symbols *symbols)
{
	if (!symbols)
		return;
	fs_array_fini(&symbols->sorted);
	fs_elf_close(symbols->mini_debug);
	free(symbols);
}

size_t fs_symbols_estimate(const struct fs_elf *elf, const struct fs_elf *debug)
{
	return sizeof(struct fs_symbol) * (entry_count(elf, FS_ELF_DYNSYM) + entry_count(elf, FS_ELF_SYMTAB) +
					   entry_count(debug, FS_ELF_SYMTAB));
}

size_t fs_symbols_size(const struct fs_symbols *symbols)
{
	return symbols->sorted.count * sizeof(struct fs_symbol) +
	       (symbols->mini_debug ? (size_t)symbols->mini_debug->status.st_size : 0);
}

bool fs_symbols_find(const struct fs_symbols *symbols, uint64_t address, uint64_t function_start,
		     uint64_t *ret_start)
{
	/* A label or a smaller symbol may lie between the address and the start of its function. */
	size_t end = fs_array_count_up_to(&symbols->sorted, address);
	for (size_t i = end; i > 0 && end - i < NESTING_MAX; i--) {
		const struct fs_symbol *symbol = &symbols->sorted.items[i - 1];
		if (symbol->size ? address - symbol->address < symbol->size
				 : symbol->address == function_start) {
			*ret_start = symbol->address;
			return true;
		}
	}
	return false;
}

bool fs_symbols_extent(const struct fs_symbols *symbols, size_t index, uint64_t *ret_start, uint64_t *ret_end)
{
	if (index >= symbols->sorted.count)
		return false;
	*ret_start = symbols->sorted.items[index].address;
	*ret_end = *ret_start + symbols->sorted.items[index].size;
	return true;
}

static void read_name(const struct fs_elf *elf, enum fs_elf_part part, uint64_t offset, struct fs_buffer *out)
{
	fs_buffer_truncate(out, 0);
	for (size_t step = 128; offset + out->size < elf->parts[part].size && out->size < NAME_MAX_BYTES;
	     step *= 4) {
		size_t done = out->size, count = FS_MIN(step, elf->parts[part].size - offset - done);
		char *room = (char *)fs_buffer_extend(out, count);
		if (!room || !fs_elf_read_part(elf, part, offset + done, room, count)) {
			fs_buffer_truncate(out, 0);
			return;
		}
		fs_buffer_truncate(out, done + strnlen(room, count));
		if (out->size < done + count)
			return;
	}
}

static bool is_plainer(const struct fs_buffer *name, const struct fs_buffer *other)
{
	const char *a = fs_buffer_text(name), *b = fs_buffer_text(other);
	int order = FS_COMPARE(strspn(a, "_"), strspn(b, "_"));
	order = order ?: FS_COMPARE(name->size, other->size);
	return !*b || (*a && (order ?: strcmp(a, b)) < 0);
}

void fs_symbols_name(const struct fs_symbols *symbols, uint64_t start, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer alias = { 0 };
	fs_buffer_truncate(out, 0);
	size_t end = fs_array_count_up_to(&symbols->sorted, start);
	for (size_t i = end; i > 0 && end - i < ALIASES_MAX; i--) {
		const struct fs_symbol *symbol = &symbols->sorted.items[i - 1],
				       *best = &symbols->sorted.items[end - 1];
		if (symbol->address != start || !symbol->size != !best->size ||
		    symbol->source != best->source || symbol->local != best->local)
			break;
		const struct table *table = &symbols->tables[symbol->source];
		read_name(table->elf, table->names, symbol->name, &alias);
		if (is_plainer(&alias, out)) {
			fs_buffer_truncate(out, 0);
			fs_buffer_append(out, alias.data, alias.size);
		}
		out->failed |= alias.failed;
	}
}

void fs_symbols_dynamic_name(const struct fs_elf *elf, uint64_t index, struct fs_buffer *out)
{
	uint8_t bytes[sizeof(Elf64_Sym)];
	fs_buffer_truncate(out, 0);
	if (fs_elf_read_part(elf, FS_ELF_DYNSYM, index * entry_size(elf), bytes, entry_size(elf)))
		read_name(elf, FS_ELF_DYNSTR, decode(elf, bytes).st_name, out);
}

/* A linker may let one name be the tail of another, so a name can stand at several offsets. */
static size_t find_name(const struct table *table, const char *name, uint64_t offsets[static ALIASES_MAX])
{
	char chunk[32 * FS_KIB];
	size_t length = strlen(name) + 1, count = 0;
	uint64_t size = FS_MIN(table->elf->parts[table->names].size, NAMES_SEARCHED_MAX);
	for (uint64_t start = 0; start + length <= size; start += sizeof chunk - length + 1) {
		size_t filled = FS_MIN(size - start, sizeof chunk);
		if (!fs_elf_read_part(table->elf, table->names, start, chunk, filled))
			break;
		for (const char *at = chunk;
		     count < ALIASES_MAX && (at = memmem(at, filled - (size_t)(at - chunk), name, length));
		     at++)
			offsets[count++] = start + (uint64_t)(at - chunk);
	}
	return count;
}

/* False if the table does not have the name. An import's address is 0. */
static bool find_address(const struct table *table, const char *name, uint64_t *ret)
{
	uint64_t offsets[ALIASES_MAX];
	size_t count = find_name(table, name, offsets);
	struct scan scan = { .table = table };
	for (Elf64_Sym entry; count && next_entry(&scan, &entry);) {
		for (size_t i = 0; i < count; i++) {
			if (entry.st_name == offsets[i]) {
				*ret = entry.st_shndx == SHN_UNDEF ? 0 : entry.st_value;
				return true;
			}
		}
	}
	return false;
}

uint64_t fs_symbol_address(const struct fs_elf *elf, const char *name)
{
	uint64_t address = 0;
	if (!find_address(&(struct table){ elf, FS_ELF_DYNSYM, FS_ELF_DYNSTR }, name, &address))
		find_address(&(struct table){ elf, FS_ELF_SYMTAB, FS_ELF_STRTAB }, name, &address);
	return address;
}

bool fs_symbol_is_exported(const struct fs_elf *elf, const char *name)
{
	uint64_t address = 0;
	return find_address(&(struct table){ elf, FS_ELF_DYNSYM, FS_ELF_DYNSTR }, name, &address) && address;
}

void fs_symbol_object_name(const struct fs_elf *elf, uint64_t address, struct fs_buffer *out)
{
	const struct table tables[] = { { elf, FS_ELF_DYNSYM, FS_ELF_DYNSTR },
					{ elf, FS_ELF_SYMTAB, FS_ELF_STRTAB } };
	fs_buffer_truncate(out, 0);
	for (size_t i = 0; i < FS_COUNT(tables); i++) {
		struct scan scan = { .table = &tables[i] };
		for (Elf64_Sym entry; !out->size && next_entry(&scan, &entry);)
			if (entry.st_value == address && entry.st_shndx != SHN_UNDEF &&
			    ELF64_ST_TYPE(entry.st_info) == STT_OBJECT)
				read_name(elf, tables[i].names, entry.st_name, out);
	}
}

bool fs_symbol_variable(const struct fs_elf *elf, uint64_t address, bool is_thread_local,
			struct fs_buffer *out, uint64_t *ret_offset)
{
	const struct table tables[] = { { elf, FS_ELF_DYNSYM, FS_ELF_DYNSTR },
					{ elf, FS_ELF_SYMTAB, FS_ELF_STRTAB } };
	fs_buffer_truncate(out, 0);
	for (size_t i = 0; i < FS_COUNT(tables); i++) {
		struct scan scan = { .table = &tables[i] };
		for (Elf64_Sym entry; !out->size && next_entry(&scan, &entry);) {
			*ret_offset = address - entry.st_value;
			if (*ret_offset < entry.st_size && entry.st_shndx != SHN_UNDEF &&
			    ELF64_ST_TYPE(entry.st_info) == (is_thread_local ? STT_TLS : STT_OBJECT))
				read_name(elf, tables[i].names, entry.st_name, out);
		}
	}
	return out->size;
}
