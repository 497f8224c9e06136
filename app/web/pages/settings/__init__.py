"""The Settings page: forms generated from the schema, for one repository or for all."""
