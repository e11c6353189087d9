/* Driving the simulated card by hand, in a program started with `millrace-sim --manual`.
 * Link with `pkg-config --libs millrace-sim`, or find these functions with dlsym(RTLD_DEFAULT, ...). */
#ifndef MILLRACE_SIM_H
#define MILLRACE_SIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Puts `count` copies of a frame (14 to 16384 bytes, no FCS) on the wire towards a port.
 * Returns how many were queued, or a negative errno: ENODEV for no such port, EINVAL for a bad frame. */
int millrace_sim_inject(unsigned port, const void* frame, size_t length, unsigned count);

/* Sends what is posted, delivers what is queued, and completes both. */
void millrace_sim_step(void);

/* Stops the card's clock for good, and moves it on by so much, up to a year. Meanwhile the card works as in a step,
 * and sends each paced or timed frame at its exact time. */
void millrace_sim_advance(uint64_t nanoseconds);

/* The number of frames that a port has put on the wire so far. */
uint64_t millrace_sim_sent(unsigned port);

/* Takes the oldest frame off a `keep` wire. Returns its length, 0 if there is none, or a negative errno:
 * ENODEV for no such port, EINVAL for another kind of wire, EMSGSIZE if it does not fit (the frame stays). */
int millrace_sim_collect(unsigned port, void* buffer, size_t size);

/* Adds a fault, written as for --fault and counted from now: "rx-error@1" strikes the next frame.
 * Returns 0, or a negative errno after saying on standard error what is wrong. */
int millrace_sim_fault(const char* fault);

#ifdef __cplusplus
}
#endif

#endif
