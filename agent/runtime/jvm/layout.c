#include "agent/runtime/jvm/layout.h"

#include "common/base/text.h"

enum {
	OLDEST_VERSION = 17,
	ENTRIES_MAX = 8192,
	NAME_BYTES = 64,
};

/* A key may have several rows, as fields move between classes. Without a field, it is the type's size. */
static const struct row {
	enum fs_jvm_key key;
	uint8_t width;
	const char *type, *field;
} rows[] = {
	{ VM_VERSION, 4, "Abstract_VM_Version", "_vm_major_version" },
	{ VM_COMMAND, 8, "Arguments", "_java_command" },
	{ VM_HEAPS, 8, "CodeCache", "_heaps" },
	{ VM_INTERPRETER, 8, "AbstractInterpreter", "_code" },
	{ VM_CALL_STUB_RETURN, 8, "StubRoutines", "_call_stub_return_address" },
	{ VM_THREAD_COUNT, 4, "Threads", "_number_of_threads" },
	{ VM_NON_DAEMON_COUNT, 4, "Threads", "_number_of_non_daemon_threads" },
	{ VM_THREADS, 8, "ThreadsSMRSupport", "_java_thread_list" },
	{ VM_FAILED_THREAD, 8, "VMError", "_thread" },
	{ VM_FLAGS, 8, "JVMFlag", "flags" },
	{ VM_FLAG_COUNT, 8, "JVMFlag", "numFlags" },
	{ VM_OOP_BASE, 8, "CompressedOops", "_narrow_oop._base" },
	{ VM_OOP_BASE, 8, "CompressedOops", "_base" },
	{ VM_OOP_SHIFT, 4, "CompressedOops", "_narrow_oop._shift" },
	{ VM_OOP_SHIFT, 4, "CompressedOops", "_shift" },
	{ VM_CLASS_BASE, 8, "CompressedKlassPointers", "_narrow_klass._base" },
	{ VM_CLASS_BASE, 8, "CompressedKlassPointers", "_base" },
	{ VM_CLASS_SHIFT, 4, "CompressedKlassPointers", "_narrow_klass._shift" },
	{ VM_CLASS_SHIFT, 4, "CompressedKlassPointers", "_shift" },
	{ VM_MIRROR_CLASS, 4, "java_lang_Class", "_klass_offset" },
	{ VM_Z_GLOBALS, 8, "ZGlobalsForVMStructs", "_instance_p" },
	{ Z_ADDRESS_BAD, 8, "ZGlobalsForVMStructs", "_ZAddressBadMask" },
	{ Z_POINTER_BAD, 8, "ZGlobalsForVMStructs", "_ZPointerLoadBadMask" },
	{ Z_POINTER_SHIFT, 8, "ZGlobalsForVMStructs", "_ZPointerLoadShift" },
	{ VM_X_GLOBALS, 8, "XGlobalsForVMStructs", "_instance_p" },
	{ X_ADDRESS_BAD, 8, "XGlobalsForVMStructs", "_XAddressBadMask" },
	{ LIST_LENGTH, 4, "GrowableArrayBase", "_len" },
	{ LIST_ITEMS, 8, "GrowableArray<int>", "_data" },
	{ HEAP_MEMORY, 8, "CodeHeap", "_memory" },
	{ HEAP_MAP, 8, "CodeHeap", "_segmap" },
	{ HEAP_SEGMENT_BITS, 4, "CodeHeap", "_log2_segment_size" },
	{ SPACE_START, 8, "VirtualSpace", "_low_boundary" },
	{ SPACE_END, 8, "VirtualSpace", "_high_boundary" },
	{ BLOCK_USED, 1, "HeapBlock::Header", "_used" },
	{ BLOCK_SIZEOF, 8, "HeapBlock", "" },
	{ BLOB_NAME, 8, "CodeBlob", "_name" },
	{ BLOB_SIZE, 4, "CodeBlob", "_size" },
	{ BLOB_FRAME_WORDS, 4, "CodeBlob", "_frame_size" },
	{ BLOB_CODE_ADDRESS, 8, "CodeBlob", "_code_begin" },
	{ BLOB_CODE, 4, "CodeBlob", "_code_offset" },
	{ BLOB_DATA, 4, "CodeBlob", "_data_offset" },
	{ BLOB_MUTABLE, 8, "CodeBlob", "_mutable_data" },
	{ BLOB_RELOCATIONS, 4, "CodeBlob", "_relocation_size" },
	{ NMETHOD_METHOD, 8, "CompiledMethod", "_method" },
	{ NMETHOD_SCOPES_ADDRESS, 8, "CompiledMethod", "_scopes_data_begin" },
	{ NMETHOD_DEOPT_ADDRESS, 8, "CompiledMethod", "_deopt_handler_begin" },
	{ NMETHOD_DEOPT_HANDLE_ADDRESS, 8, "CompiledMethod", "_deopt_mh_handler_begin" },
	{ NMETHOD_METHOD, 8, "nmethod", "_method" },
	{ NMETHOD_ID, 4, "nmethod", "_compile_id" },
	{ NMETHOD_STUBS, 4, "nmethod", "_stub_offset" },
	{ NMETHOD_ORIGINAL_PC, 4, "nmethod", "_orig_pc_offset" },
	{ NMETHOD_RECORDS, 4, "nmethod", "_scopes_pcs_offset" },
	{ NMETHOD_ENTRY_ADDRESS, 8, "nmethod", "_verified_entry_point" },
	{ NMETHOD_DEPENDENCIES, 4, "nmethod", "_dependencies_offset" },
	{ NMETHOD_ENTRY, 4, "nmethod", "_verified_entry_offset" },
	{ NMETHOD_DEOPT, 4, "nmethod", "_deopt_handler_offset" },
	{ NMETHOD_DEOPT, 4, "nmethod", "_deopt_handler_entry_offset" },
	{ NMETHOD_DEOPT_HANDLE, 4, "nmethod", "_deopt_mh_handler_offset" },
	{ NMETHOD_SCOPES, 4, "nmethod", "_scopes_data_offset" },
	{ NMETHOD_IMMUTABLE, 8, "nmethod", "_immutable_data" },
	{ NMETHOD_METADATA, 4, "nmethod", "_metadata_offset" },
	{ RECORD_PC, 4, "PcDesc", "_pc_offset" },
	{ RECORD_SCOPE, 4, "PcDesc", "_scope_decode_offset" },
	{ RECORD_SIZEOF, 8, "PcDesc", "" },
	{ QUEUE_START, 8, "StubQueue", "_stub_buffer" },
	{ QUEUE_SIZE, 4, "StubQueue", "_queue_end" },
	{ CODELET_SIZE, 4, "InterpreterCodelet", "_size" },
	{ CODELET_NAME, 8, "InterpreterCodelet", "_description" },
	{ CODELET_BYTECODE, 4, "InterpreterCodelet", "_bytecode" },
	{ METHOD_BODY, 8, "Method", "_constMethod" },
	{ BODY_POOL, 8, "ConstMethod", "_constants" },
	{ BODY_FLAGS, 2, "ConstMethod", "_flags" },
	{ BODY_FLAGS, 2, "ConstMethod", "_flags._flags" },
	{ BODY_CODE_SIZE, 2, "ConstMethod", "_code_size" },
	{ BODY_NAME, 2, "ConstMethod", "_name_index" },
	{ BODY_ID, 2, "ConstMethod", "_method_idnum" },
	{ BODY_SIZEOF, 8, "ConstMethod", "" },
	{ POOL_CACHE, 8, "ConstantPool", "_cache" },
	{ POOL_CLASS, 8, "ConstantPool", "_pool_holder" },
	{ POOL_LENGTH, 4, "ConstantPool", "_length" },
	{ POOL_SOURCE_FILE, 2, "ConstantPool", "_source_file_name_index" },
	{ POOL_SIZEOF, 8, "ConstantPool", "" },
	{ SYMBOL_LENGTH, 2, "Symbol", "_length" },
	{ SYMBOL_TEXT, 1, "Symbol", "_body" },
	{ CLASS_NAME, 8, "Klass", "_name" },
	{ CLASS_SUPER, 8, "Klass", "_super" },
	{ CLASS_LAYOUT, 4, "Klass", "_layout_helper" },
	{ CLASS_POOL, 8, "InstanceKlass", "_constants" },
	{ CLASS_METHODS, 8, "InstanceKlass", "_methods" },
	{ CLASS_FIELD_TABLE, 8, "InstanceKlass", "_fields" },
	{ CLASS_FIELD_STREAM, 8, "InstanceKlass", "_fieldinfo_stream" },
	{ THREADS_LENGTH, 4, "ThreadsList", "_length" },
	{ THREADS_ITEMS, 8, "ThreadsList", "_threads" },
	{ THREAD_EXCEPTION, 8, "ThreadShadow", "_pending_exception" },
	{ THREAD_OS, 8, "Thread", "_osthread" },
	{ THREAD_OS, 8, "JavaThread", "_osthread" },
	{ THREAD_STATE, 4, "JavaThread", "_thread_state" },
	{ THREAD_ANCHOR, 8, "JavaThread", "_anchor" },
	{ ANCHOR_SP, 8, "JavaFrameAnchor", "_last_Java_sp" },
	{ ANCHOR_PC, 8, "JavaFrameAnchor", "_last_Java_pc" },
	{ ANCHOR_FP, 8, "JavaFrameAnchor", "_last_Java_fp" },
	{ OS_THREAD_POINTER, 8, "OSThread", "_pthread_id" },
	{ FLAG_NAME, 8, "JVMFlag", "_name" },
	{ FLAG_ADDRESS, 8, "JVMFlag", "_addr" },
	{ FLAG_SIZEOF, 8, "JVMFlag", "" },
};

/* An entry of either table. One of gHotSpotVMTypes has its size where a field has its offset. */
struct entry {
	uint64_t type, field, field_type;
	uint32_t is_static;
	uint64_t offset, address;
};

void fs_jvm_library_text(const struct fs_jvm_library *library, uint64_t address, char *out, size_t size)
{
	out[size - 1] = '\0';
	if (!library->elf || !fs_elf_read(library->elf, address - library->bias, out, size - 1))
		fs_memory_text(library->memory, address, out, size);
}

static uint64_t read_export(const struct fs_jvm_library *library, const char *name)
{
	return fs_memory_word(library->memory, library->find_symbol(library->context, name),
			      sizeof(uint64_t));
}

static bool is_wanted(const char *type)
{
	for (const struct row *row = rows; row < rows + FS_COUNT(rows); row++)
		if (fs_equal(row->type, type))
			return true;
	return false;
}

static const struct row *find_row(const char *type, const char *field)
{
	for (const struct row *row = rows; row < rows + FS_COUNT(rows); row++)
		if (fs_equal(row->type, type) && fs_equal(row->field, field))
			return row;
	return NULL;
}

static void take_field(const struct fs_jvm_library *library, const struct entry *entry, const char *type,
		       struct fs_jvm_layout *out)
{
	char text[NAME_BYTES];
	fs_jvm_library_text(library, entry->field, text, sizeof text);
	const struct row *row = *text ? find_row(type, text) : NULL;
	if (!row)
		return;
	fs_jvm_library_text(library, entry->field_type, text, sizeof text);
	out->at[row->key] = entry->is_static ? entry->address : entry->offset;
	out->width[row->key] = fs_equal(text, "u2") ? sizeof(uint16_t) : row->width;
}

static void take_size(const struct entry *entry, const char *type, struct fs_jvm_layout *out)
{
	const struct row *row = find_row(type, "");
	if (row) {
		out->at[row->key] = entry->offset;
		out->width[row->key] = row->width;
	}
}

/* False if its end was not reached. */
static bool read_table(const struct fs_jvm_library *library, uint64_t table, bool has_fields,
		       struct fs_jvm_layout *out)
{
	struct entry entry;
	size_t stride = has_fields ? sizeof entry : offsetof(struct entry, address);
	char type[NAME_BYTES] = "";
	uint64_t last_type = 0;
	for (size_t i = 0;
	     i < ENTRIES_MAX && fs_memory_read(library->memory, table + i * stride, &entry, stride); i++) {
		if (!entry.type)
			return true;
		if (entry.type != last_type)
			fs_jvm_library_text(library, entry.type, type, sizeof type);
		last_type = entry.type;
		if (!has_fields)
			take_size(&entry, type, out);
		else if (is_wanted(type))
			take_field(library, &entry, type, out);
	}
	return false;
}

static bool is_complete(const struct fs_jvm_layout *layout)
{
	const uint8_t *has = layout->width;
	bool by_address = has[BLOB_CODE_ADDRESS] && has[NMETHOD_ENTRY_ADDRESS] &&
			  has[NMETHOD_DEOPT_ADDRESS] && has[NMETHOD_SCOPES_ADDRESS] &&
			  has[NMETHOD_DEPENDENCIES] && has[NMETHOD_METADATA];
	bool by_offset =
		has[BLOB_CODE] && has[NMETHOD_ENTRY] && has[NMETHOD_DEOPT] && has[NMETHOD_SCOPES] &&
		has[NMETHOD_IMMUTABLE] &&
		(has[BLOB_MUTABLE] ? has[BLOB_RELOCATIONS] : has[BLOB_DATA] && has[NMETHOD_METADATA]);
	return !memchr(has, 0, KEYS_REQUIRED) && (by_address || by_offset) && layout->at[RECORD_SIZEOF] &&
	       layout->version >= OLDEST_VERSION;
}

enum fs_jvm_knowledge fs_jvm_layout_read(const struct fs_jvm_library *library, struct fs_jvm_layout *ret)
{
	*ret = (struct fs_jvm_layout){ 0 };
	/* The library's constructors set these, after they have filled the tables. */
	uint64_t field_stride = read_export(library, "gHotSpotVMStructEntryArrayStride"),
		 type_stride = read_export(library, "gHotSpotVMTypeEntryArrayStride");
	if (!field_stride || !type_stride)
		return LAYOUT_UNREAD;
	if (field_stride != sizeof(struct entry) || type_stride != offsetof(struct entry, address))
		return LAYOUT_UNKNOWN;
	if (!read_table(library, read_export(library, "gHotSpotVMStructs"), true, ret) ||
	    !read_table(library, read_export(library, "gHotSpotVMTypes"), false, ret))
		return LAYOUT_UNREAD;
	ret->version = (unsigned)fs_jvm_layout_get(ret, library->memory, 0, VM_VERSION);
	return is_complete(ret) ? LAYOUT_KNOWN : LAYOUT_UNKNOWN;
}

struct fs_jvm_flags fs_jvm_flags_read(const struct fs_jvm_library *library,
				      const struct fs_jvm_layout *layout)
{
	/* Where these are no options any more, they are on. */
	struct fs_jvm_flags flags = { .compresses_classes = true,
				      .has_z_generations = !layout->width[VM_X_GLOBALS] &&
							   layout->width[Z_POINTER_SHIFT] };
	const struct {
		const char *name;
		bool *value;
	} wanted[] = {
		{ "UseCompressedOops", &flags.compresses_oops },
		{ "UseCompressedClassPointers", &flags.compresses_classes },
		{ "UseCompactObjectHeaders", &flags.has_compact_headers },
		{ "UseZGC", &flags.uses_z },
		{ "ZGenerational", &flags.has_z_generations },
		{ "DebugNonSafepoints", &flags.records_all_code },
		{ "UseCountedLoopSafepoints", &flags.polls_in_all_loops },
		{ "ExitOnOutOfMemoryError", &flags.exits_when_full },
	};
	const struct fs_memory *memory = library->memory;
	uint64_t flag = fs_jvm_layout_get(layout, memory, 0, VM_FLAGS),
		 count = fs_jvm_layout_get(layout, memory, 0, VM_FLAG_COUNT);
	for (size_t i = 0; i < FS_MIN(count, ENTRIES_MAX); i++, flag += layout->at[FLAG_SIZEOF]) {
		char name[NAME_BYTES];
		fs_jvm_library_text(library, fs_jvm_layout_get(layout, memory, flag, FLAG_NAME), name,
				    sizeof name);
		for (size_t j = 0; j < FS_COUNT(wanted); j++)
			if (fs_equal(name, wanted[j].name))
				*wanted[j].value = fs_memory_word(
					memory, fs_jvm_layout_get(layout, memory, flag, FLAG_ADDRESS), 1);
	}
	return flags;
}
