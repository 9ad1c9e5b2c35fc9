/* Calls every parser of assemblies on bytes that may be anything, and aborts if one breaks its contract. */
#pragma once

#include "agent/runtime/dotnet/assembly/il_map.h"
#include "agent/runtime/dotnet/assembly/members.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/pdb.h"
#include "agent/runtime/dotnet/assembly/precompiled.h"
#include "agent/runtime/dotnet/assembly/private.h"
#include "common/base/text.h"

/* Which rows and parts are asked for: `count` of them, `step` apart. */
struct selection {
	uint32_t first, step, count;
};

/* Is told each answer, which is "" for a refusal. */
typedef void answer_fn(const char *answer);

static inline void conclude(bool succeeded, struct fs_buffer *text, answer_fn *answer)
{
	if ((!succeeded && text->size) || !fs_text_is_clean(fs_buffer_text(text), 2 * FS_KIB))
		abort();
	answer(fs_buffer_text(text));
	fs_buffer_fini(text);
}

static inline struct fs_assembly *lend_itself(void *assembly, const char *name FS_UNUSED)
{
	return assembly;
}

static inline void exercise_part(struct fs_assembly *assembly, uint32_t rva, answer_fn *answer)
{
	struct fs_buffer text = { 0 };
	struct fs_precompiled code;
	struct fs_definition definition;
	uint32_t il_offset;
	bool is_found = fs_precompiled_find(assembly, rva, &code);
	if (is_found && (rva < code.part.begin || rva >= code.part.end))
		abort();
	conclude(is_found && fs_precompiled_put_method(assembly, &code, lend_itself, assembly, &text,
						       &definition),
		 &text, answer);
	if (is_found && fs_precompiled_il_offset(assembly, &code, rva, &il_offset))
		fs_buffer_printf(&text, "%u", il_offset);
	conclude(true, &text, answer);
}

static inline void exercise_pdb(struct fs_pdb *pdb, struct selection rows, answer_fn *answer)
{
	for (uint32_t i = 0; pdb && i < rows.count; i++) {
		struct fs_buffer text = { 0 };
		uint32_t line;
		conclude(fs_pdb_find_line(pdb, rows.first + i * rows.step, 20 * i, &text, &line), &text,
			 answer);
		conclude(fs_pdb_put_local(pdb, rows.first + i * rows.step, i % 2 ? i : FS_ANY_IL_OFFSET, 0,
					  &text),
			 &text, answer);
	}
	fs_pdb_close(pdb);
}

static inline void exercise_assembly(struct fs_assembly *assembly, struct selection rows, answer_fn *answer)
{
	for (uint32_t i = 0; i < rows.count; i++) {
		uint32_t row = rows.first + i * rows.step;
		struct fs_buffer text = { 0 };
		struct fs_code_part part = { 0 };
		conclude(fs_assembly_put_type(assembly, row, &text), &text, answer);
		conclude(fs_assembly_put_method(assembly, row, &text), &text, answer);
		conclude(fs_assembly_put_field(assembly, row, &text), &text, answer);
		uint32_t offset, method = fs_assembly_find_method(assembly, row, "MoveNext");
		answer(fs_assembly_find_await(assembly, method ?: row, 0, &offset) ? "awaits" : "");
		answer(fs_assembly_method_is_hidden(assembly, row) ? "hidden" : "");
		if (!fs_assembly_read(assembly, assembly->image.functions.rva + row * sizeof part, &part,
				      sizeof part))
			part.end = 0;
		exercise_part(assembly, part.end - 1, answer);
	}
	exercise_pdb(fs_pdb_open_embedded(assembly), rows, answer);
}

static inline void exercise_image(const struct fs_memory *memory, struct selection rows, answer_fn *answer)
{
	struct fs_assembly_place place;
	FS_AUTO(assembly) struct fs_assembly *assembly = NULL;
	if (fs_assembly_locate(memory, 600, 0, true, &place) &&
	    !fs_failed(fs_assembly_open(memory, &place, &assembly)))
		exercise_assembly(assembly, rows, answer);
}

static inline void exercise_il_map(const uint8_t *data, size_t size, uint32_t offset)
{
	const struct fs_memory memory = { .stack = { 4 * FS_KIB - size % (4 * FS_KIB), data, size } };
	uint32_t il_offset;
	for (unsigned version = 7; version <= 11; version++)
		fs_il_offset_of_jitted(&memory, memory.stack.address, version, offset, &il_offset);
}
