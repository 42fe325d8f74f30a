-- Makes this transaction see the same rows as another one.
SET TRANSACTION SNAPSHOT {{ snapshot }}
