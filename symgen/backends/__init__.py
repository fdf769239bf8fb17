"""Optional libraries around the runtime. Exported modules carry none of this."""
