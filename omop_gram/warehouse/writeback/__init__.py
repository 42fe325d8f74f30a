"""Write-back. The ledger says which rows should be in the warehouse; apply, undo and replay all make that so."""
