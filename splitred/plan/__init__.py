"""A plan is a Program, which fixes the bits, and a schedule, which follows the machine."""
