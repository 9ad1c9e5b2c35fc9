#pragma once

void c_compute(void);
void c_relay(int depth);
void c_start_thread(void);
void c_wait(void);
void c_store(int *record);
void c_give_up(void);
