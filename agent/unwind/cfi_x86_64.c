#include <fcntl.h>
#include <libunwind.h>
#include <link.h>

#include "agent/unwind/cfi_readers.h"

/* Exported, but in no header. */
// NOLINTNEXTLINE(clang-diagnostic-reserved-*)
int _Ux86_64_dwarf_search_unwind_table(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
				       unw_proc_info_t *info, int need_unwind_info, void *context);

/* libunwind's dwarf_reg_state_t: one row of the table. */
enum {
	CFA_REGISTER = FS_REGISTER_COUNT,
	CFA_OFFSET,
	COLUMNS
};

enum where {
	UNDEFINED,
	SAME,
	AT_OFFSET,
	IN_REGISTER,
	AT_EXPRESSION,
	EXPRESSION_VALUE
};

struct row {
	uint64_t return_column;
	uint8_t where[COLUMNS];
	uint64_t value[COLUMNS]; /* for an expression, the address of its length */
};

enum {
	BLOCK_SIZE = 512,
	BLOCK_COUNT = 4,
	READS_MAX = 1 << 18, /* in one look-up; a crafted table can jump backwards */
	EXPRESSION_MAX = 120,
};

/* No file has this address. libunwind finds a table of one entry there. */
#define TABLE_ADDRESS (UINT64_C(1) << 63)

/* libunwind sees the file as a process that is loaded at the file's own addresses and stopped at `address`.
 */
struct lookup {
	const struct fs_cfi *cfi;
	uint64_t address;
	const struct fs_fde_entry *entry;
	unsigned reads, block_count;
	struct block {
		uint64_t address;
		uint8_t data[BLOCK_SIZE];
	} blocks[BLOCK_COUNT];

	uint64_t function_start, function_end, row_start, row_end;
	bool found;
	struct row row;
};

static const struct block *load_block(struct lookup *lookup, uint64_t address)
{
	for (unsigned i = 0; i < FS_MIN(lookup->block_count, BLOCK_COUNT); i++)
		if (lookup->blocks[i].address == address)
			return &lookup->blocks[i];
	struct block *block = &lookup->blocks[lookup->block_count++ % BLOCK_COUNT];
	block->address = address;
	return fs_elf_read(lookup->cfi->elf, address, block->data, BLOCK_SIZE) ? block : NULL;
}

static int access_memory(unw_addr_space_t space FS_UNUSED, unw_word_t address, unw_word_t *value, int write,
			 void *context)
{
	struct lookup *lookup = context;
	if (write || address % sizeof *value || ++lookup->reads > READS_MAX)
		return -UNW_EINVAL;
	if (address == TABLE_ADDRESS) {
		memcpy(value, lookup->entry, sizeof *value);
		return 0;
	}
	const struct block *block = load_block(lookup, address - address % BLOCK_SIZE);
	if (!block)
		return -UNW_EINVAL;
	memcpy(value, block->data + address % BLOCK_SIZE, sizeof *value);
	return 0;
}

static int access_register(unw_addr_space_t space FS_UNUSED, unw_regnum_t number, unw_word_t *value,
			   int write FS_UNUSED, void *context)
{
	const struct lookup *lookup = context;
	*value = number == UNW_REG_IP ? lookup->address : 0;
	return 0;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
			  int need_unwind_info, void *context)
{
	struct lookup *lookup = context;
	unw_dyn_info_t table = {
		.format = UNW_INFO_FORMAT_REMOTE_TABLE,
		.end_ip = UINT64_MAX,
		.u.rti = { .segbase = lookup->cfi->index.base, .table_data = TABLE_ADDRESS, .table_len = 1 },
	};
	int result =
		_Ux86_64_dwarf_search_unwind_table(space, address, &table, info, need_unwind_info, context);
	if (result == 0) {
		lookup->function_start = info->start_ip;
		lookup->function_end = info->end_ip;
	}
	return result;
}

static void put_procedure(unw_addr_space_t space FS_UNUSED, unw_proc_info_t *info FS_UNUSED,
			  void *context FS_UNUSED)
{
}

// NOLINTNEXTLINE(readability-non-const-parameter): libunwind's signature
static int no_dynamic_info(unw_addr_space_t space FS_UNUSED, unw_word_t *list FS_UNUSED,
			   void *context FS_UNUSED)
{
	return -UNW_ENOINFO;
}

static int on_row(void *context, void *row, size_t size, unw_word_t start, unw_word_t end)
{
	struct lookup *lookup = context;
	if (lookup->address < start || lookup->address >= end)
		return 0;
	lookup->row_start = start;
	lookup->row_end = FS_MIN(end, lookup->function_end);
	lookup->found = size == sizeof lookup->row;
	if (lookup->found)
		memcpy(&lookup->row, row, size);
	return -UNW_ESTOPUNWIND;
}

/* It holds no state of any file, so one serves all. NULL when memory runs out. */
static unw_addr_space_t address_space(void)
{
	static unw_accessors_t accessors = {
		.find_proc_info = find_procedure,
		.put_unwind_info = put_procedure,
		.get_dyn_info_list_addr = no_dynamic_info,
		.access_mem = access_memory,
		.access_reg = access_register,
	};
	static unw_addr_space_t space;
	return space = space ?: unw_create_addr_space(&accessors, 0);
}

/* An unreadable or overlong expression comes back as one that does not evaluate. NULL when memory runs out.
 */
static struct fs_expression *copy_expression(const struct fs_elf *elf, uint64_t address,
					     struct fs_arena *arena)
{
	static const uint8_t invalid[] = { 0 };
	uint8_t bytes[1 + EXPRESSION_MAX];
	bool usable = fs_elf_read(elf, address, bytes, sizeof bytes) && bytes[0] <= EXPRESSION_MAX;
	size_t size = usable ? bytes[0] : sizeof invalid;
	struct fs_expression *expression = fs_arena_alloc(arena, 1, sizeof *expression + size);
	if (expression) {
		expression->size = size;
		memcpy(expression->code, usable ? bytes + 1 : invalid, size);
	}
	return expression;
}

static bool fits_offset(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static bool is_usable(const struct row *row)
{
	bool usable = row->return_column == FS_REGISTER_IP &&
		      (row->where[CFA_REGISTER] == AT_EXPRESSION ||
		       (row->where[CFA_REGISTER] == IN_REGISTER &&
			row->value[CFA_REGISTER] < FS_REGISTER_COUNT && fits_offset(row->value[CFA_OFFSET])));
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		usable &= row->where[i] >= AT_EXPRESSION || fits_offset(row->value[i]);
	return usable;
}

static struct fs_error *make_rule(const struct fs_elf *elf, const struct row *row, struct fs_arena *arena,
				  struct fs_rule **ret)
{
	static const uint8_t kinds[] = { [AT_OFFSET] = FS_SAVED_AT_OFFSET,
					 [IN_REGISTER] = FS_IN_REGISTER,
					 [AT_EXPRESSION] = FS_SAVED_AT_EXPRESSION,
					 [EXPRESSION_VALUE] = FS_EXPRESSION_VALUE };
	size_t count = 0;
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		count += row->where[i] > SAME;
	struct fs_rule *rule = fs_arena_alloc(arena, 1, sizeof *rule + count * sizeof *rule->recoveries);
	FS_NEED(rule);
	rule->is_root = row->where[FS_REGISTER_IP] == UNDEFINED;
	rule->is_forged =
		row->where[FS_REGISTER_IP] == AT_OFFSET && (int64_t)row->value[FS_REGISTER_IP] != -8;
	rule->cfa_register = (uint8_t)row->value[CFA_REGISTER];
	rule->cfa_offset = (int32_t)row->value[CFA_OFFSET];
	if (row->where[CFA_REGISTER] == AT_EXPRESSION)
		FS_NEED(rule->cfa_expression = copy_expression(elf, row->value[CFA_REGISTER], arena));

	for (unsigned number = 0; number < FS_REGISTER_COUNT; number++) {
		uint8_t where = row->where[number];
		/* Scratch registers too: OpenSSL keeps a CFA in rax across calls to helpers that leave it
		 * alone. */
		if (where == SAME && number != FS_REGISTER_IP)
			rule->preserved |= 1U << number;
		if (where <= SAME || where >= FS_COUNT(kinds))
			continue;
		struct fs_recovery *recovery = &rule->recoveries[rule->recovery_count++];
		*recovery = (struct fs_recovery){ (uint8_t)number, kinds[where], (int32_t)row->value[number],
						  NULL };
		if (where >= AT_EXPRESSION)
			FS_NEED(recovery->expression = copy_expression(elf, row->value[number], arena));
	}
	*ret = rule;
	return NULL;
}

struct fs_error *fs_cfi_read_x86_64(const struct fs_cfi *cfi, const struct fs_fde_entry *entry,
				    uint64_t address, struct fs_arena *arena, struct fs_cfi_answer *ret)
{
	struct lookup lookup = { .cfi = cfi, .address = address, .entry = entry };
	unw_addr_space_t space = address_space();
	FS_NEED(space);
	unw_cursor_t cursor;
	if (!lookup.entry || address >= TABLE_ADDRESS || unw_init_remote(&cursor, space, &lookup) < 0)
		return NULL;
	unw_reg_states_iterate(&cursor, on_row, &lookup);
	if (!lookup.function_start)
		return NULL;
	ret->function_start = lookup.function_start;
	if (!lookup.found || !is_usable(&lookup.row))
		return NULL;
	struct fs_rule *rule = NULL;
	FS_TRY(make_rule(cfi->elf, &lookup.row, arena, &rule));
	rule->is_signal_frame = unw_is_signal_frame(&cursor) > 0;
	ret->rule = rule;
	ret->rule_start = lookup.row_start;
	ret->rule_end = lookup.row_end;
	return NULL;
}

static int take_own_bias(struct dl_phdr_info *info, size_t size FS_UNUSED, void *bias)
{
	*(uint64_t *)bias = info->dlpi_addr;
	return 1; /* the program comes first */
}

/* At any function's first instruction, the return address is on top of the stack. */
struct fs_error *fs_cfi_self_test(void)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	struct fs_cfi *cfi = NULL;
	FS_TRY(fs_elf_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), &elf));
	FS_TRY(fs_cfi_new(elf, &cfi));
	uint64_t bias = 0;
	dl_iterate_phdr(take_own_bias, &bias);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_cfi_answer answer;
	struct fs_error *error = fs_cfi_find(cfi, (uintptr_t)fs_cfi_self_test - bias, &arena, &answer);
	fs_cfi_free(cfi);
	FS_TRY(error);
	const struct fs_rule *rule = answer.rule;
	if (rule && rule->cfa_register == FS_REGISTER_SP && rule->cfa_offset == 8 &&
	    rule->recovery_count == 1 && rule->recoveries[0].number == FS_REGISTER_IP &&
	    rule->recoveries[0].offset == -8)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_UNSUPPORTED, "this libunwind lays out its rules in an unknown way"),
		"run the agent with libunwind 1.6");
}
