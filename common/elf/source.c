#include "common/elf/source.h"

#include <dwarf.h>
#include <limits.h>
#include <time.h>

#include "common/base/arena.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/elf/dwarf_exits.h"
#include "common/elf/dwarf_file.h"
#include "common/elf/dwarf_index.h"
#include "common/elf/dwarf_name.h"
#include "common/elf/dwarf_scope.h"

#define BURST_CPU_MAX (FS_SECOND / 2)
#define PATIENT_CPU_MAX (10 * FS_SECOND)
#define BURST_GAP FS_SECOND
/* Of line tables, in all. libdw keeps up to 64 bytes for each of these. */
#define LINE_BYTES_MAX (32 * FS_MIB)
#define ANSWER_BYTES_MAX (64 * FS_MIB)

enum {
	SEARCH_STEPS_MAX = 1 << 20
};

struct unit {
	struct fs_dwarf_index functions;
	bool is_thorough, asked_for_lines, has_lines;
};

struct fs_source {
	struct fs_dwarf_file file, shared;
	struct fs_dwarf_index index;
	struct fs_map units;			 /* by offset */
	struct fs_map chains, functions, scopes; /* the answers, by address */
	struct fs_arena arena;
	size_t line_bytes;
	bool gave_up;
	int64_t burst_cpu, burst_cpu_max, last_read, cpu_at_start;
};

struct fs_error *fs_source_open(const struct fs_elf *elf, const struct fs_elf *shared,
				struct fs_source_needs needs, struct fs_source **ret)
{
	FS_AUTO(source) struct fs_source *source = calloc(1, sizeof *source);
	FS_NEED(source);
	source->burst_cpu_max = needs.is_patient ? PATIENT_CPU_MAX : BURST_CPU_MAX;
	if (elf->parts[FS_ELF_DEBUG_INFO].size && fs_dwarf_file_open(&source->file, elf, needs.variables)) {
		if (shared && fs_dwarf_file_open(&source->shared, shared, false))
			dwarf_setalt(source->file.dwarf, source->shared.dwarf);
		FS_TRY(fs_dwarf_index_units(&source->index, source->file.dwarf));
	}
	*ret = fs_take(source);
	return NULL;
}

void fs_source_close(struct fs_source *source)
{
	if (!source)
		return;
	FS_MAP_EACH(struct unit, unit, &source->units)
		fs_dwarf_index_fini(&unit->functions);
	fs_map_fini(&source->units);
	fs_map_fini(&source->chains);
	fs_map_fini(&source->functions);
	fs_map_fini(&source->scopes);
	fs_arena_fini(&source->arena);
	fs_dwarf_index_fini(&source->index);
	fs_dwarf_file_close(&source->file);
	fs_dwarf_file_close(&source->shared);
	free(source);
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned attribute, Dwarf_Word otherwise)
{
	Dwarf_Attribute value;
	Dwarf_Word number = 0;
	return dwarf_formudata(dwarf_attr(die, attribute, &value), &number) == 0 ? number : otherwise;
}

static bool admit_line_table(struct fs_source *source, Dwarf_Die *unit)
{
	Dwarf_Word offset = number_of(unit, DW_AT_stmt_list, UINT64_MAX);
	uint32_t words[3]; /* a length, or an escape and a length of 64 bits */
	if (offset >= source->file.lines_size || source->file.lines_size - offset < sizeof words)
		return false;
	memcpy(words, source->file.lines + offset, sizeof words);
	uint64_t size = words[0] == UINT32_MAX ? (uint64_t)words[2] << 32 | words[1] : words[0];
	if (size > LINE_BYTES_MAX - source->line_bytes)
		return false;
	source->line_bytes += size;
	return true;
}

static struct fs_error *get_unit(struct fs_source *source, Dwarf_Die *die, struct unit **ret)
{
	Dwarf_Off offset = dwarf_dieoffset(die);
	bool added = false;
	FS_NEED(*ret = fs_map_put(&source->units, &offset, sizeof offset, sizeof **ret, &added));
	return added ? fs_dwarf_index_functions(&(*ret)->functions, die, false) : NULL;
}

/* The inlined calls that hold an address, outermost first. */
struct nest {
	Dwarf_Die calls[FS_INLINING_MAX];
	size_t count;
};

/* False if they cannot all be found. */
static bool find_calls(Dwarf_Die *function, uint64_t address, struct nest *nest)
{
	Dwarf_Die die;
	int more = dwarf_child(function, &die);
	for (size_t steps = 0; more == 0; steps++) {
		int tag = dwarf_tag(&die);
		bool is_call = tag == DW_TAG_inlined_subroutine;
		bool holds = (is_call || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, address) > 0;
		if (steps == SEARCH_STEPS_MAX || (holds && nest->count == FS_INLINING_MAX))
			return false;
		if (holds && is_call)
			nest->calls[nest->count++] = die;
		more = holds ? dwarf_child(&die, &die) : dwarf_siblingof(&die, &die);
	}
	return more > 0;
}

static struct fs_error *set_position(struct fs_source *source, struct fs_source_place *place,
				     const char *file, uint64_t line)
{
	bool is_known = file && line && line <= INT_MAX;
	place->line = is_known ? (uint32_t)line : 0;
	FS_NEED(place->file = is_known ? fs_arena_copy(&source->arena, file, strnlen(file, PATH_MAX)) : "");
	return NULL;
}

/* The line table has the innermost position. Each call has the position of the function around it. */
static struct fs_error *describe(struct fs_source *source, Dwarf_Die *unit, bool has_lines, uint64_t address,
				 struct nest *nest, struct fs_source_chain *ret)
{
	struct fs_source_place *places;
	FS_NEED(FS_ARENA_NEW(&source->arena, places, nest->count + 1));
	Dwarf_Line *row = has_lines ? dwarf_getsrc_die(unit, address) : NULL;
	int line = 0;
	dwarf_lineno(row, &line);
	FS_TRY(set_position(source, places, dwarf_linesrc(row, NULL, NULL), (uint64_t)line));
	Dwarf_Files *files = NULL;
	if (!has_lines || dwarf_getsrcfiles(unit, &files, NULL) != 0)
		files = NULL;

	for (size_t i = 0; i < nest->count; i++) {
		Dwarf_Die *call = &nest->calls[nest->count - 1 - i];
		FS_AUTO(buffer) struct fs_buffer name = { 0 };
		fs_dwarf_name(unit, call, &name);
		FS_TRY(fs_buffer_check(&name));
		if (!name.size) /* without that frame, its line would seem to be another function's */
			return NULL;
		FS_NEED(places[i].function = fs_arena_copy(&source->arena, name.data, name.size));
		const char *file =
			dwarf_filesrc(files, number_of(call, DW_AT_call_file, UINT32_MAX), NULL, NULL);
		FS_TRY(set_position(source, &places[i + 1], file, number_of(call, DW_AT_call_line, 0)));
	}
	places[nest->count].function = "";
	*ret = (struct fs_source_chain){ places, nest->count + 1 };
	return NULL;
}

struct whereabouts {
	struct unit *unit; /* NULL if none holds the address */
	Dwarf_Die unit_die, function;
	bool has_function;
};

static struct fs_error *locate(struct fs_source *source, uint64_t address, struct whereabouts *out)
{
	Dwarf *dwarf = source->file.dwarf;
	if (!fs_dwarf_index_find(&source->index, dwarf, address, &out->unit_die))
		return NULL;
	FS_TRY(get_unit(source, &out->unit_die, &out->unit));
	struct fs_dwarf_index *functions = &out->unit->functions;
	if (!out->unit->is_thorough && !fs_dwarf_index_find(functions, dwarf, address, &out->function)) {
		out->unit->is_thorough = true;
		fs_dwarf_index_fini(functions);
		FS_TRY(fs_dwarf_index_functions(functions, &out->unit_die, true));
	}
	out->has_function = fs_dwarf_index_find(functions, dwarf, address, &out->function);
	return NULL;
}

static struct fs_error *read_chain(struct fs_source *source, uint64_t address, struct fs_source_chain *ret)
{
	struct whereabouts at = { 0 };
	struct nest nest = { .count = 0 };
	FS_TRY(locate(source, address, &at));
	/* Assembly has lines and no functions. A split unit keeps its functions in a file that we do not
	 * open. */
	if (!at.unit || !(at.has_function ? find_calls(&at.function, address, &nest)
					  : dwarf_srclang(&at.unit_die) == DW_LANG_Mips_Assembler))
		return NULL;
	if (!at.unit->asked_for_lines)
		at.unit->has_lines = admit_line_table(source, &at.unit_die);
	at.unit->asked_for_lines = true;
	/* libdw sorts the rows of dropped code in among the real ones. */
	bool has_lines = at.unit->has_lines && address >= at.unit->functions.dropped_end;
	return describe(source, &at.unit_die, has_lines, address, &nest, ret);
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * FS_SECOND + now.tv_nsec;
}

/* False if the source has nothing, or has had its share. */
static bool start_reading(struct fs_source *source)
{
	if (read_clock(CLOCK_MONOTONIC) - source->last_read > BURST_GAP)
		source->burst_cpu = 0;
	if (!source->file.dwarf || source->burst_cpu > source->burst_cpu_max ||
	    source->arena.used > ANSWER_BYTES_MAX) {
		source->gave_up = source->file.dwarf;
		return false;
	}
	source->cpu_at_start = read_clock(CLOCK_THREAD_CPUTIME_ID);
	return true;
}

static struct fs_error *finish_reading(struct fs_source *source, struct fs_map *answers, uint64_t address,
				       const void *answer, size_t size)
{
	source->burst_cpu += read_clock(CLOCK_THREAD_CPUTIME_ID) - source->cpu_at_start;
	source->last_read = read_clock(CLOCK_MONOTONIC);
	void *kept = fs_map_put(answers, &address, sizeof address, size, NULL);
	FS_NEED(kept);
	memcpy(kept, answer, size);
	return NULL;
}

struct fs_error *fs_source_find(struct fs_source *source, uint64_t address, struct fs_source_chain *ret)
{
	const struct fs_source_chain *answer = fs_map_get(&source->chains, &address, sizeof address);
	*ret = answer ? *answer : (struct fs_source_chain){ 0 };
	if (answer || !start_reading(source))
		return NULL;
	FS_TRY(read_chain(source, address, ret));
	return finish_reading(source, &source->chains, address, ret, sizeof *ret);
}

struct fs_error *fs_source_function(struct fs_source *source, uint64_t address,
				    struct fs_source_function *ret)
{
	const struct fs_source_function *answer = fs_map_get(&source->functions, &address, sizeof address);
	*ret = answer ? *answer : (struct fs_source_function){ 0 };
	if (answer || !start_reading(source))
		return NULL;
	struct whereabouts at = { 0 };
	FS_TRY(locate(source, address, &at));
	if (at.has_function)
		fs_dwarf_exits(&at.function, ret);
	return finish_reading(source, &source->functions, address, ret, sizeof *ret);
}

struct fs_error *fs_source_scope(struct fs_source *source, uint64_t address, struct fs_scope *ret)
{
	const struct fs_scope *answer = fs_map_get(&source->scopes, &address, sizeof address);
	*ret = answer ? *answer : (struct fs_scope){ 0 };
	if (answer || !start_reading(source))
		return NULL;
	struct whereabouts at = { 0 };
	FS_TRY(locate(source, address, &at));
	if (at.has_function)
		FS_TRY(fs_dwarf_scope(&source->arena, &at.function, address, ret));
	return finish_reading(source, &source->scopes, address, ret, sizeof *ret);
}

bool fs_source_gave_up(const struct fs_source *source)
{
	return source->gave_up;
}
