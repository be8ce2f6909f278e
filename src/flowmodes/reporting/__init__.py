"""What is made from run folders: tables, reports and exports."""
