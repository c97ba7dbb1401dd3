"""Program to Program."""
