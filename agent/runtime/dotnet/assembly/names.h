/*
 * Methods and types, named as a C# developer writes them. A row is the low 24 bits of a token. A name is
 * clean text of at most 1,024 bytes; on failure nothing is appended.
 *
 *   Shop.Shelf<TKey, TValue>.Sort<TOrder>      any overload or instance, and its async or iterator body
 *   Shop.Cart.Cart                             a constructor
 *   Shop.Cart.<static constructor>
 *   Shop.Cart.IEquatable<Cart>.Equals          an explicit implementation
 *   Shop.Cart.Add.<lambda>, Shop.Cart.Add.Sum  a lambda or local function, however deep within Add
 *   Shop.Cart.Add.<state machine>.SetStateMachine, Shop.Cart.<closure>.<constructor>
 */
#pragma once

#include "agent/runtime/dotnet/assembly/assembly.h"

/* Appends such as "Shop.Cart.Line" or "System.Collections.Generic.List<T>". */
bool fs_assembly_put_type(struct fs_assembly *assembly, uint32_t type_row, struct fs_buffer *out);
/* Appends such as "Shop.Program.Charge". */
bool fs_assembly_put_method(struct fs_assembly *assembly, uint32_t method_row, struct fs_buffer *out);
/* The row of the type that declares the method; 0 if there is no such method. */
uint32_t fs_assembly_method_owner(struct fs_assembly *assembly, uint32_t method_row);
/* Whether its author keeps it out of stack traces, by [StackTraceHidden] on it or on its type. */
bool fs_assembly_method_is_hidden(struct fs_assembly *assembly, uint32_t method_row);
